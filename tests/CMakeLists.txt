find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
pkg_check_modules(IBMAD REQUIRED IMPORTED_TARGET libibmad)
include(GoogleTest)

# Optimising the tests themselves would double the time of a build and gain nothing.
add_compile_options(-O0)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS support/*.cpp dataplane/*.cpp control/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE fabemu_host GTest::gmock_main rapidcheck PkgConfig::IBMAD PkgConfig::PCAP)
target_compile_definitions(unit_tests PRIVATE FABEMU_SHIPPED="${PROJECT_SOURCE_DIR}/emu_topologies"
                                              FABEMU_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS unit TIMEOUT 300)

if(FABEMU_SANITIZE)
  # Only here, since clang-tidy reads the other build's commands, and cannot read GCC's precompiled headers.
  target_precompile_headers(unit_tests PRIVATE <gmock/gmock.h> <boost/json/value.hpp> <filesystem>)
  return()
endif()

# Real programs in real labs. These link to the distribution's libibverbs, and to nothing of fabemu's.
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)
add_executable(transfer apps/programs/transfer.cpp)
target_link_libraries(transfer PRIVATE PkgConfig::IBVERBS)
add_executable(verbs_semantics apps/programs/verbs_semantics.cpp apps/programs/verbs_features.cpp)
target_link_libraries(verbs_semantics PRIVATE PkgConfig::IBVERBS GTest::gtest_main)
add_executable(processes apps/programs/processes.cpp)
target_link_libraries(processes PRIVATE PkgConfig::IBVERBS Threads::Threads)
add_executable(processes_asan apps/programs/processes.cpp)
target_compile_options(processes_asan PRIVATE -O0 -fsanitize=address)
target_link_options(processes_asan PRIVATE -fsanitize=address)
target_link_libraries(processes_asan PRIVATE PkgConfig::IBVERBS Threads::Threads)
pkg_check_modules(OMPI REQUIRED IMPORTED_TARGET ompi-c)
add_executable(mpi_check apps/programs/mpi_check.cpp)
target_compile_definitions(mpi_check PRIVATE OMPI_SKIP_MPICXX)
target_link_libraries(mpi_check PRIVATE PkgConfig::OMPI)
pkg_check_modules(RDMACM REQUIRED IMPORTED_TARGET librdmacm)
add_executable(cm_semantics apps/programs/cm_semantics.cpp)
target_link_libraries(cm_semantics PRIVATE PkgConfig::RDMACM PkgConfig::IBVERBS GTest::gtest_main)

find_program(PYTEST NAMES pytest-3 pytest REQUIRED)
file(GLOB app_tests CONFIGURE_DEPENDS apps/test_*.py)
foreach(file ${app_tests})
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME apps.${name} COMMAND ${PYTEST} -q -rs -p no:cacheprovider ${file})
  set_tests_properties(apps.${name} PROPERTIES LABELS apps TIMEOUT 600
                       ENVIRONMENT "FABEMU_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()

find_package(benchmark REQUIRED)
add_executable(micro_benchmarks bench/micro.cpp)
target_compile_options(micro_benchmarks PRIVATE -O2)
target_link_libraries(micro_benchmarks PRIVATE fabemu_run benchmark::benchmark)
add_executable(frame_loop bench/frame_loop.cpp)
target_compile_options(frame_loop PRIVATE -O2)
target_link_libraries(frame_loop PRIVATE fabemu_io)
