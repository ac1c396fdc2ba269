package cli

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/view"
)

var (
	updateGolden = flag.Bool("update", false, "rewrite the golden files")
	noon         = time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)
)

func digestOf(letter string) string { return "sha256:" + strings.Repeat(letter, 64) }

func imageOf(letter string) string { return "registry.example/os@" + digestOf(letter) }

// assertGoldenText compares output at 80 columns, with and without colour, with files in testdata.
func assertGoldenText(t *testing.T, name string, render func(view.Style) string) {
	t.Helper()
	for path, colour := range map[string]bool{"testdata/" + name + ".txt": false, "testdata/" + name + ".ansi": true} {
		got := render(view.Style{Width: 80, Colour: colour})
		if *updateGolden {
			require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), got)
	}
	for line := range strings.SplitSeq(render(view.Style{Width: 80}), "\n") {
		assert.LessOrEqual(t, len([]rune(line)), 80, line)
	}
}

// poolWithAPast has completed a, b and d. It has rejected c, and d too after a later try.
func poolWithAPast() *v1alpha1.BootcNodePool {
	pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: "workers"}}
	pool.Spec.Image = &v1alpha1.ImageSpec{Ref: "registry.example/os:stable", Approval: v1alpha1.ApprovalManual}
	pool.Status = v1alpha1.BootcNodePoolStatus{
		TargetRef: pool.Spec.Image.Ref, TargetDigest: digestOf("e"), RejectedDigests: []string{digestOf("c"), digestOf("d")},
		History: []v1alpha1.Rollout{
			{Image: imageOf("e"), Outcome: v1alpha1.OutcomeInProgress},
			{Image: imageOf("d"), Outcome: v1alpha1.OutcomeCompleted, Version: "4.0\x1b[2J\nwith-a-very-long-tail"},
			{Image: imageOf("c"), Outcome: v1alpha1.OutcomeRolledBack, Version: "3.0", Message: "worker-1, worker-2: failed its postReboot hook: Job ops/check-4f2a has reached its backoff limit"},
			{Image: imageOf("f"), Outcome: v1alpha1.OutcomeSuperseded, Version: "2.1"},
			{Image: imageOf("b"), Outcome: v1alpha1.OutcomeCompleted, Version: "42.20270225.0"},
			{Image: imageOf("a"), Outcome: v1alpha1.OutcomeCompleted, Version: "1.0"},
		},
	}
	for i := range pool.Status.History {
		rollout := &pool.Status.History[i]
		if rollout.StartedAt = metav1.NewTime(noon.AddDate(0, 0, -i)); i > 0 {
			rollout.FinishedAt = new(metav1.NewTime(rollout.StartedAt.Add(time.Duration(i) * 47 * time.Minute)))
		}
	}
	return pool
}

func TestHistoryText(t *testing.T) {
	assertGoldenText(t, "history", func(style view.Style) string { return renderHistory(poolWithAPast().Status.History, style, noon) })
}

func TestRollbackChoosesTheLastGoodDigest(t *testing.T) {
	type pool = v1alpha1.BootcNodePool
	for name, test := range map[string]struct {
		edit func(*pool)
		want string
	}{
		"past rejected and unfinished ones": {func(*pool) {}, "b"},
		"past the target":                   {func(p *pool) { p.Status.TargetDigest = digestOf("b") }, "a"},
		"past a pin that is not yet seen":   {func(p *pool) { p.Spec.Image.Ref = imageOf("b") }, "a"},
		"from a tag that never resolved":    {func(p *pool) { p.Status.TargetDigest, p.Spec.Image.Ref = digestOf("b"), "registry.example/os:typo" }, "b"},
	} {
		p := poolWithAPast()
		test.edit(p)
		change, err := rollBack(p, "", "")
		require.NoError(t, err, name)
		assert.Equal(t, imageOf(test.want), valueOf(change, "ref"), name)
	}
	p := poolWithAPast()
	change, err := rollBack(p, view.Short(digestOf("a")), "bad driver")
	require.NoError(t, err)
	assert.Equal(t, imageOf("a"), valueOf(change, "ref"))
	assert.Equal(t, p.Status.TargetDigest+" bad driver", valueOf(change, v1alpha1.RejectedAnnotation))
	_, err = rollBack(p, p.Status.RejectedDigests[0], "")
	require.ErrorContains(t, err, "kubectl bootlace unreject")

	p.Status.History = p.Status.History[:4]
	change, err = rollBack(p, "", "")
	require.NoError(t, err)
	assert.Nil(t, valueOf(change, "ref"), "each node goes back to its own")
	assert.Equal(t, []any{p.Status.TargetDigest}, valueOf(change, "rejectedDigests"))
}

func valueOf(change edit, name string) any {
	for _, field := range change.fields {
		if field.path[len(field.path)-1] == name {
			return field.value
		}
	}
	return nil
}

func TestAnImageIsNamedOnlyWithoutDoubt(t *testing.T) {
	pool := poolWithAPast()
	pool.Status.Seen = v1alpha1.SeenImages{Ref: pool.Spec.Image.Ref, Images: []v1alpha1.SeenImage{
		{Digest: digestOf("1"), Build: &v1alpha1.ImageBuild{Version: "nightly"}}, {Digest: digestOf("2"), Build: &v1alpha1.ImageBuild{Version: "nightly"}},
	}}
	for name, want := range map[string]string{"": "name the image", "nightly": "knows 2 images nightly", "9.9": "knows no image 9.9"} {
		_, err := reject(pool, name, "")
		require.ErrorContains(t, err, want)
	}
	change, err := reject(pool, digestOf("3"), "two\nlines \x1b[31m")
	require.NoError(t, err)
	assert.Equal(t, digestOf("3")+" two lines  [31m", valueOf(change, v1alpha1.RejectedAnnotation))
}

func TestApproveTakesOnlyTheDigestThatWaits(t *testing.T) {
	pool := poolWithAPast()
	_, err := approve(pool, "")
	require.ErrorContains(t, err, "no digest of pool workers waits")

	pool.Status.AvailableDigest, pool.Spec.Image.ApprovedDigest = digestOf("1"), digestOf("e")
	for expected, want := range map[string]string{"": "1", digestOf("1"): "1", view.Short(digestOf("1")): "1", digestOf("e"): "e"} {
		change, err := approve(pool, expected)
		require.NoError(t, err)
		assert.Equal(t, digestOf(want), change.fields[0].value)
		assert.Equal(t, want == "e", change.needless)
	}
	_, err = approve(pool, digestOf("2"))
	require.ErrorContains(t, err, "waits for approval of "+digestOf("1"))

	pool.Spec.Image.Ref = imageOf("b")
	_, err = approve(pool, "")
	require.ErrorContains(t, err, "pinned")
}
