package fakebootc

import (
	"fmt"
	"slices"
	"strings"
)

// usageError is a command line that bootc's parser refuses.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

const (
	flagApply          = "apply"
	flagSoftReboot     = "soft-reboot"
	flagDownloadOnly   = "download-only"
	flagFromDownloaded = "from-downloaded"
	flagProgress       = "progress-fd"
	flagCheck          = "check"
	flagTransport      = "transport"
	flagEnforce        = "enforce-container-sigpolicy"
	flagJSON           = "json"
	flagFormat         = "format"
	flagFormatVersion  = "format-version"
)

type flag struct {
	name string
	// since is the first release that has the flag.
	since string
	// help is empty for a hidden flag.
	help       string
	takesValue bool
	choices    []string
	conflicts  []string
	unmodelled bool
}

// flagsOf returns the flags that a verb has in a release.
func flagsOf(verb string, release Release) []flag {
	apply := flag{name: flagApply, help: "Reboot into the new deployment"}
	soft := flag{name: flagSoftReboot, since: "1.7", takesValue: true, choices: []string{"required", "auto"}, help: "Prepare a soft reboot"}
	quiet := flag{name: "quiet", help: "Hide progress bars"}
	progress := flag{name: flagProgress, since: "1.1.4", takesValue: true}
	download := flag{name: flagDownloadOnly, since: "1.12", conflicts: []string{flagApply, flagCheck}, help: "Stage the image locked"}
	unlock := flag{name: flagFromDownloaded, since: "1.12", conflicts: []string{flagDownloadOnly, flagCheck}, help: "Unlock the staged image"}

	var flags []flag
	switch verb {
	case "status":
		flags = []flag{
			{name: flagJSON},
			{name: flagFormat, takesValue: true, choices: []string{"humanreadable", "yaml", flagJSON}, help: "The output format"},
			{name: flagFormatVersion, takesValue: true, help: "The version of that format"},
			{name: "booted", unmodelled: true, help: "Show only the booted deployment"},
		}
	case "switch":
		flags = []flag{
			quiet, apply, soft, progress,
			{name: flagTransport, takesValue: true, help: "How to reach the image [default: registry]"},
			{name: flagEnforce, help: "Refuse a signature policy that accepts anything"},
			{name: "retain", help: "Keep the old ostree ref"},
			{name: "no-signature-verification"},
			{name: "mutate-in-place", unmodelled: true},
		}
		if release == ReleaseSwitchLock {
			flags = append(flags, download, unlock)
		}
	case "upgrade":
		flags = []flag{
			quiet, apply, soft, download, unlock, progress,
			{name: flagCheck, conflicts: []string{flagApply, flagSoftReboot}, unmodelled: true, help: "Only look for an update"},
			{name: "tag", since: "1.15", takesValue: true, unmodelled: true, help: "Follow another tag"},
		}
	case "rollback":
		apply.since = "1.1.7"
		flags = []flag{apply, soft}
	}
	return slices.DeleteFunc(flags, func(f flag) bool { return !release.since(f.since) })
}

// arguments is a verb's parsed command line.
type arguments struct {
	flags  map[string]string
	target string
}

func (a arguments) has(name string) bool {
	_, given := a.flags[name]
	return given
}

func parseArguments(verb string, flags []flag, words []string) (arguments, error) {
	args := arguments{flags: map[string]string{}}
	var operands []string
	for len(words) > 0 {
		word := words[0]
		words = words[1:]
		switch {
		case word == "--":
			operands, words = append(operands, words...), nil
		case strings.HasPrefix(word, "-"):
			var err error
			if words, err = args.takeFlag(flags, word, words); err != nil {
				return args, err
			}
		default:
			operands = append(operands, word)
		}
	}
	if verb == "switch" && !args.has(flagFromDownloaded) {
		if len(operands) == 0 {
			return args, usageError("the following required arguments were not provided:\n  <TARGET>")
		}
		args.target, operands = operands[0], operands[1:]
	}
	if len(operands) > 0 {
		return args, usagef("unexpected argument '%s' found", operands[0])
	}
	return args, args.check(flags)
}

// takeFlag records one flag, and returns the words that follow it and its value.
func (a arguments) takeFlag(flags []flag, word string, rest []string) ([]string, error) {
	spelling, value, hasValue := strings.Cut(word, "=")
	i := slices.IndexFunc(flags, func(f flag) bool { return "--"+f.name == spelling })
	if i < 0 {
		return nil, usagef("unexpected argument '%s' found", spelling)
	}
	f := flags[i]
	switch {
	case a.has(f.name):
		return nil, usagef("the argument '%s' cannot be used multiple times", spelling)
	case hasValue && !f.takesValue:
		return nil, usagef("unexpected value '%s' for '%s' found; no more were expected", value, spelling)
	case !hasValue && f.takesValue:
		if len(rest) == 0 || strings.HasPrefix(rest[0], "-") {
			return nil, usagef("a value is required for '%s' but none was supplied", spelling)
		}
		value, rest = rest[0], rest[1:]
	}
	if f.choices != nil && !slices.Contains(f.choices, value) {
		return nil, usagef("invalid value '%s' for '%s'", value, spelling)
	}
	a.flags[f.name] = value
	return rest, nil
}

func (a arguments) check(flags []flag) error {
	given := slices.DeleteFunc(slices.Clone(flags), func(f flag) bool { return !a.has(f.name) })
	for _, f := range given {
		if i := slices.IndexFunc(f.conflicts, a.has); i >= 0 {
			return usagef("the argument '--%s' cannot be used with '--%s'", f.name, f.conflicts[i])
		}
	}
	for _, f := range given {
		if f.unmodelled {
			return unmodelled("--" + f.name)
		}
	}
	return nil
}

func unmodelled(what string) error { return fmt.Errorf("the fake bootc does not model %s", what) }

func helpFor(verb string, flags []flag) string {
	lines := []string{"Usage: bootc " + verb + " [OPTIONS]", "", "Options:"}
	for _, f := range flags {
		if f.help == "" {
			continue
		}
		spelling := "      --" + f.name
		if f.takesValue {
			spelling += " <" + strings.ToUpper(strings.ReplaceAll(f.name, "-", "_")) + ">"
		}
		lines = append(lines, spelling, "          "+f.help, "")
	}
	return strings.Join(append(lines, "  -h, --help", "          Print help", ""), "\n")
}

func asksForHelp(words []string) bool {
	if end := slices.Index(words, "--"); end >= 0 {
		words = words[:end]
	}
	return slices.Contains(words, "--help") || slices.Contains(words, "-h")
}
