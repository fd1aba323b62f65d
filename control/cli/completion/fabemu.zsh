#compdef fabemu
# Completion of fabemu for zsh. The program says what fits.

local -a offered
offered=(${(f)"$(${~words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
compadd -a offered || _files
