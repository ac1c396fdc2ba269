package kubeletauth

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"bootlace/daemon/decide"
)

// searchInterval is how long hidden logins are taken to stay as they are. Each file costs a command on the host.
const searchInterval = 5 * time.Minute

// search is the last look for the logins that our file hides.
type search struct {
	found decide.HiddenLogins
	// hash is that of the credentials for which it was made.
	hash string
	at   time.Time
}

// hiddenLogins returns what the kubelet would use without our file. It looks again with each
// rotation, and now and then if there was anything. A rotation does not wait for a host that cannot tell.
func (s *Syncer) hiddenLogins(ctx context.Context, facts decide.KubeletFacts) (decide.HiddenLogins, error) {
	hash := facts.Asked().Hash
	if s.search.hash == hash && (s.search.found.Entries == nil || time.Since(s.search.at) < searchInterval) {
		return s.search.found, nil
	}
	switch found, err := s.searchHost(ctx, facts.File); {
	case err == nil:
		s.search = search{found, hash, time.Now()}
		return found, nil
	case facts.Record.Exists() && ctx.Err() == nil:
		return facts.Record.Hidden, nil
	default:
		return decide.HiddenLogins{}, fmt.Errorf("it would hide the kubelet's other credentials, which cannot be looked for: %w", err)
	}
}

// searchHost goes by the kubelet's process, since a file that the kubelet does not read must not reach its pods.
func (s *Syncer) searchHost(ctx context.Context, ours decide.KubeletFile) (decide.HiddenLogins, error) {
	kubelet, err := s.Host.Service(ctx, s.Unit)
	if err != nil {
		return decide.HiddenLogins{}, err
	}
	proc := fmt.Sprintf("/proc/%d", kubelet.PID)
	environ, running, err := s.Shell.ReadFile(ctx, proc+"/environ")
	if err != nil || !running {
		return decide.HiddenLogins{}, cmp.Or(err, fmt.Errorf("%s is not running; if the kubelet is another unit, set the chart value daemon.kubeletUnit", s.Unit))
	}
	for _, file := range decide.HiddenFiles(proc+"/cwd", environ) {
		data, exists, err := s.Shell.ReadFile(ctx, file.Path)
		if err != nil {
			return decide.HiddenLogins{}, err
		}
		// Its working folder may be its root folder.
		if logins, usable := file.Logins(data); exists && usable && !bytes.Equal(data, ours.Data) {
			return logins, nil
		}
	}
	return decide.HiddenLogins{}, nil
}
