package agent

import (
	"time"

	"bootlace/controller/api/v1alpha1"
	"bootlace/daemon/decide"
	"bootlace/daemon/internal/bootc"
)

// progressInterval is the least time between two writes that tell only of bytes.
const progressInterval = 5 * time.Second

// progress is what the running download last said.
type progress struct {
	last *v1alpha1.DownloadProgress
	// due is when to read it again; zero while no download runs.
	due time.Time
}

// observeProgress has no error: progress that cannot be read is only not shown.
func (a *Agent) observeProgress(facts *decide.Facts) {
	switch now := time.Now(); {
	case !facts.Download.Active:
		a.progress = progress{}
	case !now.Before(a.progress.due):
		a.progress.due = now.Add(progressInterval)
		if latest, ok := bootc.ParseProgress(a.bootc.Download.Progress()); ok {
			a.progress.last = latest
		}
	}
	facts.Progress = a.progress.last
}
