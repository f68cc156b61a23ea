/**
 * Each script only asks `boreal __complete`, so a saved copy outlasts an upgrade. The answer to
 * `--flag=value` is values alone, and the script keeps the flag before them.
 */

/** The answer that asks the shell to complete a path itself, since it knows how to quote one. */
export const FILES = ':files';

// Bash breaks words at = and :, so they are joined again for Boreal.
const bash = `_boreal() {
  local words=() i word line
  for ((i = 1; i <= COMP_CWORD; i++)); do
    word=\${COMP_WORDS[i]}
    if ((i > 1)) && [[ $word == [=:] || \${COMP_WORDS[i - 1]} == [=:] ]]; then
      words[\${#words[@]} - 1]+=$word
    else
      words+=("$word")
    fi
  done
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == ${FILES} ]]; then compopt -o default; else COMPREPLY+=("\${line%%$'\\t'*}"); fi
  done < <(boreal __complete -- "\${words[@]}" 2>/dev/null)
}
complete -F _boreal boreal
`;

// The last line serves both a file in $fpath and `source`.
const zsh = `#compdef boreal
_boreal() {
  local -a lines
  lines=(\${(f)"$(boreal __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compset -P 1 '--*='
  if [[ $lines[1] == ${FILES} ]]; then
    _files
  else
    lines=("\${(@)lines/$'\\t'/:}")
    _describe boreal lines
  fi
}
if [[ $funcstack[1] == _boreal ]]; then _boreal "$@"; else compdef _boreal boreal; fi
`;

const fish = `function __boreal_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l lines (boreal __complete -- $words[2..] "$typed" 2>/dev/null)
    set -l flag (string match -r -- '^--[^=]+=' "$typed")
    if test "$lines[1]" = ${FILES}
        set lines (__fish_complete_path (string replace -r -- '^--[^=]+=' '' "$typed"))
    end
    string join \\n -- "$flag"$lines
end
complete -c boreal -f -a '(__boreal_complete)'
`;

export const SCRIPTS = { bash, zsh, fish };
