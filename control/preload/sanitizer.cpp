// ASan refuses to start behind a preloaded library, in case that replaces malloc. This one does not, and its hooks
// call ASan's interceptors in their turn.
#include "control/preload/hook.h"

// For programs that are started with ASAN_OPTIONS of their own. `exec` sets that for those that define this function.
FABEMU_HOOK const char* __asan_default_options() {
    return "verify_asan_link_order=0";
}
