//go:build e2e && linux

package vm_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/hack/tools"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/invariants"
	"bootlace/tests/framework/lab"
	"bootlace/tests/framework/recording"
	"bootlace/tests/framework/vm"
)

// script has each command that the daemon runs, in each state that matters to it.
func script(first, unbound vm.Image) []recording.Step {
	run := func(command string) recording.Step { return recording.Step{Run: strings.Fields(command)} }
	on := func(event recording.Event) recording.Step { return recording.Step{Event: event} }
	stage, lock := run("bootc switch --quiet "+first.Pinned), "ostree admin lock-finalization"
	return []recording.Step{
		run("bootc switch --help"), run("bootc upgrade --help"), run("bootc switch --progress-fd=3 --help"), run(lock + " --help"),
		// With nothing staged, and no earlier image.
		run(lock), run("bootc upgrade --from-downloaded"), run("bootc rollback"), run("bootc switch --download-only " + first.Pinned),
		// The lock file, before staging.
		on(recording.WriteLockFile), stage, run(lock + " --unlock"), on(recording.Reboot),
		// The ordinary lock, and a soft reboot that is revoked.
		stage, run(lock), run(lock), stage, run(lock + " --unlock"),
		run("bootc upgrade --from-downloaded --soft-reboot=required"), run("ostree admin prepare-soft-reboot --reset"), run(lock),
		// A stage that replaces another and then fails, and its layers.
		run("bootc switch --quiet " + unbound.Pinned), run(lock), run("ostree admin undeploy 0"), run("bootc internals cleanup"),
		// A fall back, and the ways to reorder the entries.
		stage, on(recording.RebootEarlierEntry), run("ostree admin set-default 1"),
		run("bootc rollback"), run("bootc rollback"), run("bootc rollback"), on(recording.Reboot),
	}
}

// TestRecordBootcAndOstree rewrites the recording for this bootc. It changes only if their answers do.
func TestRecordBootcAndOstree(t *testing.T) {
	s, node := onOne(t)
	s.promises.Excuse(node.Name, invariants.UnpermittedReboot)
	s.promises.Excuse(node.Name, invariants.UnapprovedImage)
	if len(boots(t, node)) > 1 {
		s.awaitNextBoot(node, func() { require.NoError(t, vm.Of(node).Reinstall(s.Context())) })
	}
	first := s.push(vm.Spec{Version: "first"})
	unbound := s.push(vm.Spec{Version: "unbound", Files: bindImage(s.PrivateRegistry.Name("missing:1"))})
	password := rand.Text()
	require.NoError(t, s.OSRegistry.SetPassword("recorder", password))
	s.shell(node, `mkdir -p /etc/ostree "$1"; printf %s "$2" >"$1/ca.crt"; printf %s "$3" >/etc/ostree/auth.json`,
		"/etc/containers/certs.d/"+s.OSRegistry.Host, string(s.OSRegistry.CA.CertPEM), string(s.OSRegistry.DockerConfig("recorder", password)))
	// Later tests must get both from Bootlace.
	defer s.shell(node, `rm -r /etc/ostree/auth.json "$1"`, "/etc/containers/certs.d/"+s.OSRegistry.Host)

	version := regexp.MustCompile(`\d+(\.\d+)+`)
	result := recording.Recording{
		Bootc:  version.FindString(s.Output(node, "bootc", "--version")),
		Ostree: version.FindString(s.Output(node, "ostree", "--version")),
	}
	for _, image := range []vm.Image{rig.Image(vm.InstalledVersion), first, unbound} {
		result.Images = append(result.Images,
			recording.Image{Reference: image.Pinned, Digest: image.PlatformDigest, Version: image.Version, BindsMissingImage: image == unbound})
	}
	for _, step := range script(first, unbound) {
		result.Steps = append(result.Steps, s.record(node, step))
	}
	save(t, result)
}

func (s scenario) record(node *lab.Node, step recording.Step) recording.Step {
	switch step.Event {
	case recording.WriteLockFile:
		s.shell(node, `mkdir -p /run/ostree; : >"$1"`, fakebootc.StageLockPath)
	case recording.Reboot:
		s.strayReboot(node)
	case recording.RebootEarlierEntry:
		chosen := vm.Of(node).ChooseEarlierEntry(s.t.Context())
		s.strayReboot(node)
		require.NoError(s.t, <-chosen)
	default:
		result := s.inUnit(node, step.Run)
		s.Say(fmt.Sprintf("%s: %d", step.Run, result.ExitCode))
		if step.Exit = result.ExitCode; step.AsksForHelp() {
			step.Flags = recording.FlagsIn(string(result.Stdout))
			return step
		}
	}
	step.Status = s.inUnit(node, recording.StatusCommand).Stdout
	step.Files = strings.Fields(s.shell(node, `for file; do test ! -e "$file" || echo "$file"; done`, recording.Watched...))
	step.StoredImages = len(strings.Fields(s.shell(node, "find /sysroot/ostree/repo/refs/heads/ostree/container/image -type f")))
	return step
}

// inUnit has systemd execute the command, as the daemon does.
func (s scenario) inUnit(node *lab.Node, argv []string) lab.Result {
	const script = `systemd-run --quiet --wait --collect -p StandardOutput=truncate:/run/recorded "$@"; status=$?; cat /run/recorded; exit $status`
	result, err := node.Run(s.Context(), append([]string{"sh", "-c", script, "sh"}, argv...)...)
	require.NoError(s.t, err)
	return result
}

var (
	checksum  = regexp.MustCompile(`"checksum":"\w+"`)
	timestamp = regexp.MustCompile(`"timestamp":"[^"]+"`)
	element   = regexp.MustCompile(`\{"(reference|run|event)":`)
)

// save replaces what differs from one build of the images to the next, and gives each step a line.
func save(t *testing.T, result recording.Recording) {
	content, err := json.Marshal(result)
	require.NoError(t, err)
	for _, image := range result.Images {
		content = bytes.ReplaceAll(content, []byte(image.Digest), fmt.Appendf(nil, "sha256:%x", sha256.Sum256([]byte(image.Version))))
	}
	content = checksum.ReplaceAll(content, []byte(`"checksum":"0"`))
	content = timestamp.ReplaceAll(content, []byte(`"timestamp":"2026-01-01T00:00:00Z"`))
	content = element.ReplaceAll(content, []byte("\n$0"))
	root, err := tools.Root()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(root, recording.Dir, "bootc-"+result.Bootc+".json"), append(content, '\n'), 0o644))
}
