package bootc

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"bootlace/daemon/decide"
	"bootlace/tests/framework/fakebootc"
	"bootlace/tests/framework/fixtures/osimage"
	"bootlace/tests/framework/recording"
)

func TestTheFakeBootcAnswersAsTheRealProgramsDid(t *testing.T) {
	paths, err := filepath.Glob("../../../" + recording.Dir + "/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			var recorded recording.Recording
			require.NoError(t, json.Unmarshal(content, &recorded))
			require.NotEmpty(t, recorded.Steps)

			r := newReplay(t, recorded)
			for i, step := range recorded.Steps {
				// Later steps would only repeat the first difference.
				require.Equal(t, readingOf(t, step), readingOf(t, r.take(step)), "step %d: %q %s", i+1, step.Run, step.Event)
			}
		})
	}
}

// reading is what the daemon can learn from a step.
type reading struct {
	Exit         int
	Features     decide.BootcFeatures
	Status       decide.BootcStatus
	Files        []string
	StoredImages int
}

func readingOf(t *testing.T, step recording.Step) reading {
	if step.AsksForHelp() {
		help := fmt.Append(nil, step.Flags)
		return reading{Exit: step.Exit, Features: parseHelp(help, help, false)}
	}
	status, err := ParseStatus(step.Status)
	require.NoError(t, err)
	for _, entry := range []*decide.BootcEntry{status.Booted, status.Staged, status.Rollback} {
		if entry != nil {
			require.NotEmpty(t, entry.Checksum)
			entry.Checksum, entry.Root = "", "" // They differ from run to run, so the recording has none that is real.
		}
	}
	return reading{Exit: step.Exit, Status: status, Files: step.Files, StoredImages: step.StoredImages}
}

type replay struct {
	t    *testing.T
	host fakebootc.Host
}

func newReplay(t *testing.T, recorded recording.Recording) replay {
	pull := func(_ context.Context, request fakebootc.PullRequest) (fakebootc.Image, error) {
		i := slices.IndexFunc(recorded.Images, func(image recording.Image) bool { return image.Reference == request.Reference })
		if i < 0 {
			return fakebootc.Image{}, errors.New("manifest unknown")
		}
		image := recorded.Images[i]
		spec := osimage.Spec{Version: image.Version, BindsMissingImage: image.BindsMissingImage}
		return fakebootc.Image{Digest: image.Digest, Architecture: request.Architecture, Labels: spec.Labels()}, nil
	}
	r, installed := replay{t, fakebootc.Host{Root: t.TempDir(), Puller: fakebootc.PullerFunc(pull)}}, recorded.Images[0]
	require.NoError(t, r.host.Init(fakebootc.Setup{
		Release: fakebootc.Release(recorded.Bootc),
		Initial: fakebootc.Deployment{Image: installed.Reference, Digest: installed.Digest, Version: installed.Version},
	}))
	r.reboot(fakebootc.Faults{})
	return r
}

func (r replay) take(asked recording.Step) recording.Step {
	step := recording.Step{Run: asked.Run}
	switch asked.Event {
	case recording.WriteLockFile:
		require.NoError(r.t, os.MkdirAll(filepath.Dir(r.host.Root+fakebootc.StageLockPath), 0o755))
		require.NoError(r.t, os.WriteFile(r.host.Root+fakebootc.StageLockPath, nil, 0o600))
	case recording.Reboot, recording.RebootEarlierEntry:
		r.reboot(fakebootc.Faults{BootsEarlierEntry: asked.Event == recording.RebootEarlierEntry})
	default:
		var output []byte
		output, step.Exit = r.run(asked.Run)
		step.Flags = recording.FlagsIn(string(output))
	}
	step.Status, _ = r.run(recording.StatusCommand)
	for _, path := range recording.Watched {
		if _, err := os.Stat(r.host.Root + path); err == nil {
			step.Files = append(step.Files, path)
		}
	}
	state, err := r.host.State()
	require.NoError(r.t, err)
	step.StoredImages = len(state.Cached)
	return step
}

func (r replay) run(argv []string) (stdout []byte, exit int) {
	var output bytes.Buffer
	exit = r.host.Run(r.t.Context(), fakebootc.Command{Args: argv, Stdout: &output, Stderr: r.t.Output()})
	return output.Bytes(), exit
}

func (r replay) reboot(faults fakebootc.Faults) {
	require.NoError(r.t, errors.Join(r.host.SetFaults(faults), r.host.Shutdown(r.t.Context()), os.RemoveAll(r.host.Root+"/run")))
	_, err := r.host.Boot(r.t.Context(), rand.Text())
	require.NoError(r.t, err)
}
