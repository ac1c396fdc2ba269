package simulation_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/tests/framework/invariants"
)

var sabotage = flag.Bool("sabotage", false, "break promises in the product's source, and require some seed to notice")

// sabotages each replace one sound piece of the planner with a broken one.
var sabotages = []struct {
	fault               string
	shows               invariants.Kind
	file, sound, broken string
}{
	{"one slot too many", invariants.OutageIgnored, "capacity.go", "|| c.nodes > 0 ||", "|| c.nodes >= 0 ||"},
	{"a permit after a blocked drain", invariants.PermitBeforeDrain, "stage_drain.go", "case report.Drain.Remaining == 0 &&", "case report.Drain.Blocked, report.Drain.Remaining == 0 &&"},
	{"another's cordon is lifted", invariants.NotRestored, "marks/marks.go", "if marked && !slot.WasCordoned {", "if marked {"},
	{"no health gate", invariants.NotBack, "health.go", "return p.spec.Rollout.HealthGate.Mode != v1alpha1.HealthGateNodeReady", "return false"},
	{"only a node that is not Ready uses budget", invariants.OutageIgnored, "outage.go", `n.outage() != "" && !n.held`, "!n.ready() && !n.held"},
	{"static pods do not count toward quorum", invariants.QuorumRisked, "controlplane.go", `fault, fault != ""`, "fault, false"},
	{"a stuck drain raises no alarm", invariants.EndlessDrain, "stage_drain.go", "if n.pass.reached(last.Add(stallTimeout)) {", "if false {"},
	{"a drain starts that cannot end", invariants.EndlessDrain, "gates.go", "WaitUndrainable, drains,", "WaitUndrainable, 0,"},
	{"a failed attempt is no doubt", invariants.FalseSuccess, "status/conditions.go", `case pool.Target.Problem != "":`, "case false:"},
	{"a person's rejection is passed over", invariants.ForbiddenImage, "verdicts.go", "pool.Object.Rejections(), pool", "nil, pool"},
	{"no signature is needed", invariants.ForbiddenImage, "inspection.go", "p.policy = policy.Hash(p.Target.Repository)", "_ = policy"},
	{"no age is needed", invariants.ForbiddenImage, "target.go", "if age == 0 ||", "if age >= 0 ||"},
	{"no proof is needed", invariants.ForbiddenImage, "promotion.go", "&& !slices.Contains(earlier.Object.Status.CompletedDigests, image.Digest)", "&& false"},
	{"a request is never answered", invariants.WrongRebootCount, "request.go", "return permit.Request != \"\" &&", "return false &&"},
	{"a request is answered unasked", invariants.WrongRebootCount, "request.go", " && n.host.Boot.ID != permit.Boot.ID", ""},
	{"a debt goes with its Node", invariants.MissedFinally, "finally.go", "n != nil && pool != nil &&", "n != nil && n.Object != nil && pool != nil &&"},
	{"any halt condemns the image", invariants.UnjustRejection, "causes.go", "return f.Effect() == BlamesImage", "return f.Effect() != SkipsNode"},
}

func TestSabotageIsCaught(t *testing.T) {
	if !*sabotage {
		t.Skip("each case builds the product anew; give -sabotage")
	}
	for _, test := range sabotages {
		t.Run(test.fault, func(t *testing.T) {
			overlay := overlayOf(t, filepath.Join("../../controller/plan", test.file), test.sound, test.broken)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off",
				"-run", "^TestThePromisesHold$", ".", "-seeds=2000", "-failures=2").CombinedOutput()
			require.Error(t, err, "every seed passed")
			caught := regexp.MustCompile(`seed \d+: .*: ` + regexp.QuoteMeta(string(test.shows))).Find(output)
			require.NotNil(t, caught, "%s", output)
			t.Logf("caught by %s", caught)
		})
	}
}

// overlayOf returns a file for "go test -overlay" that replaces one piece of a source file.
func overlayOf(t *testing.T, file, sound, broken string) string {
	file, err := filepath.Abs(file)
	require.NoError(t, err)
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), sound), "%s must have %q once: point the sabotage at what replaced it", file, sound)

	dir := t.TempDir()
	copied, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(copied, []byte(strings.Replace(string(source), sound, broken, 1)), 0o644))
	text, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{file: copied}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, text, 0o644))
	return overlay
}
