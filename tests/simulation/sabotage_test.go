package simulation_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var sabotage = flag.Bool("sabotage", false, "break promises in the product's source, and require the quick set to notice")

func TestSabotageIsCaught(t *testing.T) {
	if !*sabotage {
		t.Skip("each case builds the product anew; give -sabotage")
	}
	for _, test := range []struct{ promise, fault, file, sound, broken string }{
		{"P1", "one slot too many", "../../controller/plan/capacity.go", "n.pool.capacity.nodes <= 0", "n.pool.capacity.nodes < 0"},
		{"P2", "a permit after a blocked drain", "../../controller/plan/stage_drain.go", "case n.Drain.Done:", "case n.Drain.Done, n.Drain.Blocked:"},
		{"P5", "another's cordon is lifted", "../../controller/plan/marks/marks.go", "if marked && !slot.WasCordoned {", "if marked {"},
	} {
		t.Run(test.promise+" "+test.fault, func(t *testing.T) {
			overlay := overlayOf(t, test.file, test.sound, test.broken)
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-run", "^TestThePromisesHold$", ".").CombinedOutput()
			require.Error(t, err, "the quick set passed")
			caught := strings.Count(string(output), test.promise+" is broken")
			require.Positive(t, caught, "%s", output)
			t.Logf("caught by %d of %d seeds", caught, quickSeeds)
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
