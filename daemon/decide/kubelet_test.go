package decide

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"bootlace/controller/api/pullsecret"
	api "bootlace/controller/api/v1alpha1"
)

// logins has a password for each registry.
type logins map[string]string

func (l logins) file() KubeletFile {
	auths := map[string]map[string]string{}
	for registry, password := range l {
		auths[registry] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte("u:" + password))}
	}
	data, _ := json.MarshalIndent(auths, "", "\t")
	return KubeletFile{Exists: true, Data: fmt.Appendf(nil, `{"auths": %s}`, data), Mode: 0o640}
}

// machine takes the steps that NextForKubelet plans.
type machine struct {
	KubeletFacts
	t        require.TestingT
	restarts int
	// flaps has the kubelet die and be started again all the time, as Restart=always does.
	flaps bool
}

func newMachine(t require.TestingT, file KubeletFile) *machine {
	started := now.Add(-time.Hour)
	return &machine{t: t, KubeletFacts: KubeletFacts{
		Now: now, Node: &api.BootcNode{Spec: api.BootcNodeSpec{NodeUID: "uid"}}, File: file, ModifiedAt: now.Add(-time.Minute),
		Systemd: &KubeletSystemd{Boot{Boot: api.Boot{ID: "boot"}}, Service{Running: true, StartedAt: started}},
	}}
}

func (m *machine) ask(secret logins) *machine {
	m.Secret = secret.file().Data
	m.Node.Spec.KubeletCredentials.Hash = pullsecret.Hash(m.Secret)
	return m
}

func (m *machine) optOut() *machine {
	m.Node.Spec.KubeletCredentials = api.KubeletCredentialsSpec{}
	return m
}

func (m *machine) allow(id string) *machine {
	m.Node.Spec.RestartPermit = &api.Permit{
		ID: id, Action: api.ActionRestartKubelet, NodeUID: "uid", Boot: api.Boot{ID: "boot"}, Deadline: metav1.NewTime(m.Now.Add(time.Minute)),
	}
	return m
}

// run takes at most so many steps, as if the daemon then crashed, and reports whether that was all.
func (m *machine) run(steps int) bool {
	for range steps {
		m.Now = m.Now.Add(time.Millisecond)
		switch plan := NextForKubelet(m.KubeletFacts); plan.Action {
		case KubeletSave:
			m.Record = plan.Record
		case KubeletWrite:
			m.File, m.ModifiedAt, m.Record = plan.File, m.Now, plan.Record
			m.Record.Since, m.Record.InUse = m.Now, false
		case KubeletRestart:
			m.restarts++
			m.Record, m.Node.Status.KubeletCredentials, m.Systemd.Kubelet.StartedAt = plan.Record, plan.Status, m.Now
			m.Record.Restart.Requested = true
		default:
			if m.Node.Status.KubeletCredentials = plan.Status; plan.Status.Restarting == "" {
				return true
			}
			if m.Now = plan.Until; m.flaps {
				m.Systemd.Kubelet.StartedAt = m.Now
			}
		}
	}
	return false
}

func (m *machine) settle() api.KubeletCredentialsStatus {
	require.True(m.t, m.run(100), "it does not settle")
	return m.Node.Status.KubeletCredentials
}

func TestKubeletStates(t *testing.T) {
	ours := logins{"a": "ours"}
	raw := func(text string) KubeletFile { return PrivateFile([]byte(text)) }
	for name, c := range map[string]struct {
		arrange func(*machine)
		want    api.KubeletCredentialsState
		writes  bool
	}{
		"no file":                 {func(*machine) {}, api.KubeletWritten, true},
		"empty file":              {func(m *machine) { m.File = raw("") }, api.KubeletWritten, true},
		"mount lags":              {func(m *machine) { m.Secret = nil }, api.KubeletWaiting, false},
		"no JSON":                 {func(m *machine) { m.File = raw("{hunter2") }, api.KubeletFileError, false},
		"undecodable entry":       {func(m *machine) { m.File = raw(`{"auths":{"b":{"auth":"hunter2"}}}`) }, api.KubeletFileError, false},
		"current of late":         {func(m *machine) { m.File = ours.file() }, api.KubeletWritten, false},
		"current for 5 minutes":   {func(m *machine) { m.File, m.ModifiedAt = ours.file(), now.Add(-kubeletCache) }, api.KubeletInUse, false},
		"current before it began": {func(m *machine) { m.File, m.Systemd.Kubelet.StartedAt = ours.file(), now }, api.KubeletInUse, false},
		"cache ran out":           {func(m *machine) { m.settle(); m.Now = m.Now.Add(kubeletCache); m.allow("p") }, api.KubeletInUse, true},
	} {
		m := newMachine(t, KubeletFile{}).ask(ours)
		c.arrange(m)
		status := m.settle()
		assert.Equal(t, c.want, status.State, name)
		assert.Equal(t, c.writes, m.ModifiedAt.After(now), name)
		assert.NotContains(t, status.Message, "hunter2", name)
		assert.Zero(t, m.restarts, name)
	}
}

func TestOnlyALivePermitRestartsTheKubelet(t *testing.T) {
	for name, spoil := range map[string]func(*machine){
		"revoked":      func(m *machine) { m.Node.Spec.RevokedPermit = "p" },
		"late":         func(m *machine) { m.Now = m.Now.Add(time.Minute) },
		"other boot":   func(m *machine) { m.Systemd.Boot.SoftReboots++ },
		"other Node":   func(m *machine) { m.Node.Spec.NodeUID = "new" },
		"other action": func(m *machine) { m.Node.Spec.RestartPermit.Action = api.ActionBootStaged },
		"stopping":     func(m *machine) { m.Systemd.Boot.Stopping = true },
		"handled":      func(m *machine) { m.Node.Status.KubeletCredentials.HandledPermit = "p" },
		"spent": func(m *machine) {
			m.settle()
			m.restarts, m.Node.Status = 0, api.BootcNodeStatus{}
			m.ask(logins{"a": "2"})
		},
	} {
		m := newMachine(t, KubeletFile{}).ask(logins{"a": "1"}).allow("p")
		spoil(m)
		assert.Equal(t, api.KubeletWritten, m.settle().State, name)
		assert.Zero(t, m.restarts, name)
	}
}

func TestFlappingKubeletGetsTheLastFileThatWorked(t *testing.T) {
	m := newMachine(t, logins{"b": "theirs"}.file())
	require.Equal(t, api.KubeletInUse, m.ask(logins{"a": "1"}).allow("p").settle().State)
	good := m.File
	m.ask(logins{"a": "2"}).settle()
	m.flaps = true
	status := m.ask(logins{"a": "3"}).allow("q").settle()
	assert.Equal(t, api.KubeletRestartFailed, status.State)
	assert.Equal(t, "q", status.HandledPermit)
	assert.Equal(t, good, m.File)
	assert.Equal(t, api.KubeletRestartFailed, m.allow("r").settle().State)
	assert.Equal(t, 1+maxRestarts+1, m.restarts)

	m.Node.Spec.KubeletCredentials.Retry = "again"
	assert.Equal(t, api.KubeletWritten, m.settle().State)
}

func TestRepairsAreBounded(t *testing.T) {
	theirs := logins{"a": "theirs"}.file()
	m := newMachine(t, theirs).ask(logins{"a": "ours"})
	for range 1 + maxRepairs {
		assert.Equal(t, api.KubeletWritten, m.settle().State)
		m.File = theirs
	}
	assert.Equal(t, api.KubeletContested, m.settle().State)
	m.Now = m.Now.Add(2 * repairMemory)
	assert.Equal(t, api.KubeletContested, m.settle().State)
	assert.Equal(t, theirs, m.File)
}

func TestFileThatIsBeingWrittenInPlaceIsLeftToItsWriter(t *testing.T) {
	m := newMachine(t, KubeletFile{}).ask(logins{"a": "ours"})
	before := m.settle()
	m.File, m.ModifiedAt = PrivateFile(nil), m.Now
	assert.Equal(t, before, m.settle())
	assert.Empty(t, m.File.Data)
	m.Now = m.Now.Add(writerTimeout)
	m.settle()
	assert.NotEmpty(t, m.File.Data)
}

func TestLegacyEntriesStayUsable(t *testing.T) {
	m := newMachine(t, KubeletFile{}).ask(logins{"a": "ours"})
	m.Legacy = []byte(`{"b":{"auth":"dTpvbGQ="}}`)
	m.settle()
	assert.True(t, m.File.equivalent(logins{"a": "ours", "b": "old"}.file()))
	m.optOut().settle()
	assert.False(t, m.File.Exists)
}

func TestBrokenFileThatHoldsOurLoginIsNotCalledRestored(t *testing.T) {
	m := newMachine(t, KubeletFile{}).ask(logins{"a": "ours"})
	m.settle()
	m.File.Data, m.Now = fmt.Appendf(nil, "%s,", m.File.Data), m.Now.Add(writerTimeout)
	assert.Equal(t, api.KubeletFileError, m.optOut().settle().State)
}

func TestOthersEntriesSurviveRotationsAndCrashes(t *testing.T) {
	draw := func(t *rapid.T, owner string) logins {
		return rapid.MapOfN(rapid.SampledFrom([]string{"a", "a/team", "b", "c"}), rapid.SampledFrom([]string{owner + "1", owner + "2"}), 1, 3).Draw(t, owner)
	}
	with := func(base, top logins) logins {
		all := logins{}
		maps.Copy(all, base)
		maps.Copy(all, top)
		return all
	}
	rapid.Check(t, func(t *rapid.T) {
		theirs, original, edited := logins{}, KubeletFile{}, false
		if rapid.Bool().Draw(t, "exists") {
			theirs = draw(t, "theirs")
			original = theirs.file()
		}
		m := newMachine(t, original)
		for i := range rapid.IntRange(1, 5).Draw(t, "rotations") {
			ours := draw(t, "ours")
			if !m.ask(ours).run(rapid.IntRange(0, 6).Draw(t, "steps")) {
				continue
			}
			require.True(t, m.File.equivalent(with(theirs, ours).file()), "%s", m.File.Data)
			if rapid.Bool().Draw(t, "edited") {
				added := logins{fmt.Sprint("new", i): "theirs"}
				theirs, edited = with(theirs, added), true
				m.File = with(theirs, ours).file()
			}
		}
		require.Zero(t, m.optOut().settle())
		require.False(t, m.Record.Exists())
		if edited {
			require.True(t, m.File.equivalent(theirs.file()), "%s", m.File.Data)
		} else {
			require.Equal(t, original, m.File)
		}
	})
}
