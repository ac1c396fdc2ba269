package fakebootc

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
)

func (p *process) ostree(ctx context.Context, words []string) error {
	if slices.Equal(words, []string{"--version"}) {
		p.printf("libostree:\n Version: '%s'\n", p.state.Release.ostreeVersion())
		return nil
	}
	if len(words) < 2 || words[0] != "admin" {
		return unmodelled("ostree beyond `ostree admin VERB`")
	}
	verbs := []string{"status", "undeploy", "set-default"}
	if p.state.Release.ostreeSince("2023.8") {
		verbs = append(verbs, "lock-finalization")
	}
	if p.state.Release.ostreeSince("2025.3") {
		verbs = append(verbs, "prepare-soft-reboot")
	}
	verb, words := words[1], words[2:]
	switch {
	case asksForHelp([]string{verb}):
		p.printf("Usage:\n  ostree admin [OPTION…] COMMAND\n\nBuiltin \"admin\" Commands:\n  %s\n", strings.Join(verbs, "\n  "))
		return nil
	case !slices.Contains(verbs, verb):
		return failure(`Unknown "admin" subcommand '` + verb + "'")
	case asksForHelp(words):
		p.printf("Usage:\n  ostree admin %s [OPTION…]\n\nApplication Options:\n  %s\n", verb, p.ostreeOption(verb))
		return nil
	}

	option := len(words) > 0 && words[0] != "" && words[0] == p.ostreeOption(verb)
	if option {
		words = words[1:]
	}
	switch {
	case len(words) > 0 && (verb != "undeploy" && verb != "set-default" || strings.HasPrefix(words[0], "-")):
		return failure("Unknown option " + words[0])
	case p.state.Booted() == nil:
		return failure("loading sysroot: Not currently booted into an OSTree system")
	case verb == "status":
		return p.ostreeStatus(option)
	case verb == "undeploy":
		return p.locked(ctx, func() error { return p.undeploy(words) })
	case verb == "set-default":
		return p.locked(ctx, func() error { return p.setDefault(words) })
	case verb == "prepare-soft-reboot" && !option:
		return unmodelled("prepare-soft-reboot without --reset")
	case verb == "prepare-soft-reboot":
		return p.locked(ctx, p.resetSoftReboot)
	default:
		return p.locked(ctx, func() error { return p.lockFinalization(!option) })
	}
}

// ostreeOption returns the one option of a verb that is modelled, if it has one.
func (p *process) ostreeOption(verb string) string {
	switch {
	case verb == "lock-finalization":
		return "--unlock"
	case verb == "prepare-soft-reboot":
		return "--reset"
	case verb == "status" && p.state.Release.ostreeSince("2025.3"):
		return "--json"
	default:
		return ""
	}
}

func (p *process) lockFinalization(locked bool) error {
	if err := p.setLock(locked); err != nil {
		return err
	}
	if locked {
		p.printf("Staged deployment is now finalization locked\n")
	} else {
		p.printf("Staged deployment is now queued to apply on shutdown\n")
	}
	return nil
}

// indexed lists the deployments as ostree numbers them: a staged one comes first.
func (s *State) indexed() []Deployment {
	if s.Staged == nil {
		return slices.Clone(s.Deployments)
	}
	return append([]Deployment{*s.Staged}, s.Deployments...)
}

// resetSoftReboot finds nothing to do once someone has unmounted the next root, and leaves the marker.
func (p *process) resetSoftReboot() error {
	if p.state.NextRoot == nil {
		return nil
	}
	p.state.NextRoot = nil
	return errors.Join(p.save(p.state), p.disk().RemoveAll(NextRootMarkerPath))
}

func (p *process) setDefault(words []string) error {
	index, err := p.index(words)
	switch {
	case err != nil:
		return err
	case p.state.Staged != nil:
		return unmodelled("set-default beside a stage")
	case index > 0:
		slices.Reverse(p.state.Deployments)
	}
	return p.save(p.state)
}

// index reads the number of a deployment.
func (p *process) index(words []string) (int, error) {
	if len(words) != 1 {
		return 0, failure("INDEX must be specified")
	}
	switch index, err := strconv.Atoi(words[0]); {
	case err != nil:
		return 0, failure("Invalid index: " + words[0])
	case index >= len(p.state.indexed()):
		return 0, failure("Out of range deployment index " + words[0])
	default:
		return index, nil
	}
}

func (p *process) undeploy(words []string) error {
	all := p.state.indexed()
	index, err := p.index(words)
	switch {
	case err != nil:
		return err
	case all[index].ID == p.state.BootedID:
		return failure("Cannot undeploy currently booted deployment " + words[0])
	case index == 0 && p.state.Staged != nil:
		err = p.dropStage()
	default:
		p.state.Deployments, p.state.NextRoot = []Deployment{*p.state.Booted()}, nil
	}
	p.printf("Deleted deployment %s.0\n", all[index].checksum())
	return errors.Join(err, p.save(p.state))
}

type ostreeDeployment struct {
	Checksum  string `json:"checksum"`
	Stateroot string `json:"stateroot"`
	Serial    int    `json:"serial"`
	Index     int    `json:"index"`
	Booted    bool   `json:"booted"`
	Staged    bool   `json:"staged"`
	Locked    bool   `json:"finalization-locked"`
}

// ostreeStatus takes no lock, so it answers during a pull.
func (p *process) ostreeStatus(asJSON bool) error {
	var deployments []ostreeDeployment
	for i, d := range p.state.indexed() {
		deployments = append(deployments, ostreeDeployment{
			Checksum: d.checksum(), Stateroot: stateroot, Index: i,
			Booted: d.ID == p.state.BootedID, Staged: i == 0 && p.state.Staged != nil, Locked: d.Locked,
		})
	}
	if asJSON {
		return p.printJSON(map[string][]ostreeDeployment{"deployments": deployments})
	}
	role := " (pending)"
	for _, d := range deployments {
		mark, note := " ", role
		switch {
		case d.Booted:
			mark, note, role = "*", "", " (rollback)"
		case d.Locked:
			note = " (finalization locked)"
		case d.Staged:
			note = " (staged)"
		}
		p.printf("%s %s %s.%d%s\n", mark, d.Stateroot, d.Checksum, d.Serial, note)
	}
	return nil
}
