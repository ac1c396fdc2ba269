package simulation_test

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"bootlace/tests/simulation"
)

const (
	quickSeeds = 160
	goldenSeed = 40
	goldenFile = "testdata/transcript.txt"
)

var (
	seeds    = flag.Int("seeds", quickSeeds, "run this many seeds")
	first    = flag.Uint64("first", 1, "begin at this seed")
	failures = flag.Int64("failures", 3, "stop once this many seeds have failed")
	oneSeed  = flag.Uint64("seed", 0, "replay this seed alone, and print its transcript")
	update   = flag.Bool("update", false, "rewrite the golden transcript")
)

func run(t *testing.T, seed uint64, transcript io.Writer) (tally simulation.Tally, err error) {
	synctest.Test(t, func(*testing.T) { tally, err = simulation.Run(seed, transcript) })
	return tally, err
}

func TestThePromisesHold(t *testing.T) {
	if *oneSeed != 0 {
		_, err := run(t, *oneSeed, os.Stdout)
		require.NoError(t, err)
		return
	}

	defer debug.SetGCPercent(debug.SetGCPercent(800)) // Little lives long, so the heap stays small.
	tallies := make([]simulation.Tally, *seeds)
	var runs errgroup.Group
	var failed atomic.Int64
	runs.SetLimit(runtime.GOMAXPROCS(0))
	for i := 0; i < *seeds && failed.Load() < *failures; i++ {
		runs.Go(func() error {
			var err error
			if tallies[i], err = run(t, *first+uint64(i), nil); err != nil {
				t.Errorf("seed %d: %v", *first+uint64(i), err)
				failed.Add(1)
			}
			return nil
		})
	}
	require.NoError(t, runs.Wait())

	total := simulation.Tally{}
	for _, tally := range tallies {
		total.Add(tally)
	}
	require.False(t, t.Failed(), "replay one with: go test ./tests/simulation -v -seed=N")
	fmt.Print(total)
	if *seeds >= quickSeeds {
		for _, count := range simulation.Expected() {
			assert.Positive(t, total[count], "no seed had this: %s", count)
		}
	}
}

func transcript(t *testing.T, seed uint64) (string, simulation.Tally) {
	if *oneSeed != 0 {
		t.Skip("only one seed is replayed")
	}
	var text strings.Builder
	tally, err := run(t, seed, &text)
	require.NoError(t, err)
	return text.String(), tally
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := uint64(1); seed <= 5; seed++ {
		text, tally := transcript(t, seed)
		again, _ := transcript(t, seed)
		require.Equal(t, text, again)

		// A replay is of no use unless keeping a transcript changes nothing.
		silent, err := run(t, seed, nil)
		require.NoError(t, err)
		require.Equal(t, tally, silent)
	}
}

func TestTheGoldenTranscript(t *testing.T) {
	got, _ := transcript(t, goldenSeed)
	if *update {
		require.NoError(t, os.WriteFile(goldenFile, []byte(got), 0o644))
	}
	want, err := os.ReadFile(goldenFile)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "if the change is meant, run this test with -update")
}
