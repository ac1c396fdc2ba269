package powerloss_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/powerloss"
)

const record = host.RunDir + "/record.json"

var oldRecord, newRecord = entry{Data: `{"old":1}`, Mode: 0o600}, entry{Data: `{"new":2}`, Mode: 0o600}

func withRecord(content entry) state { return hostWith(state{record: content}, host.RunDir) }

// saving writes the record, or removes it, on a disk that wrap may make dishonest.
func saving(content entry, wrap func(*powerloss.Disk) hostfile.Disk) powerloss.Goal {
	return powerloss.Goal{
		Name: "saving",
		Start: func(disk *powerloss.Disk) func() error {
			files := hostfile.Files{Disk: wrap(disk)}
			return func() error {
				if content == (entry{}) {
					return errors.Join(files.Recover(record), files.Remove(record))
				}
				return files.Write(record, []byte(content.Data), content.Mode)
			}
		},
		Reached: exactly(withRecord(content)),
	}
}

func honest(disk *powerloss.Disk) hostfile.Disk { return disk }

func recordScenario(t *testing.T, from, to entry, wrap func(*powerloss.Disk) hostfile.Disk) powerloss.Scenario {
	t.Helper()
	before, goals := withRecord(from), []powerloss.Goal{saving(to, wrap), saving(entry{}, wrap)}
	return powerloss.Scenario{Before: before, Change: goals[0], Instead: goals[1:], Sound: oldOrNew(t, before, goals, record)}
}

func TestRecord(t *testing.T) {
	check(t, recordScenario(t, entry{}, newRecord, honest))
	check(t, recordScenario(t, oldRecord, newRecord, honest))
	check(t, recordScenario(t, oldRecord, entry{}, honest))
}

func TestRemovingADraftAloneIsDurable(t *testing.T) {
	disk := powerloss.NewDisk(hostWith(state{hostfile.DraftOf(record): newRecord}, host.RunDir))
	require.NoError(t, hostfile.Files{Disk: disk}.Remove(record))
	assert.Equal(t, []state{withRecord(entry{})}, disk.Survivors())
}

type noFolderSync struct{ hostfile.Disk }

func (noFolderSync) SyncDir(string) error { return nil }

type noFileSync struct{ hostfile.Disk }

func (d noFileSync) Create(name string) (hostfile.NewFile, error) {
	file, err := d.Disk.Create(name)
	return unsyncedFile{file}, err
}

type unsyncedFile struct{ hostfile.NewFile }

func (unsyncedFile) Sync() error { return nil }

func TestAMissingSyncIsCaught(t *testing.T) {
	for name, wrap := range map[string]func(*powerloss.Disk) hostfile.Disk{
		"file":   func(disk *powerloss.Disk) hostfile.Disk { return noFileSync{disk} },
		"folder": func(disk *powerloss.Disk) hostfile.Disk { return noFolderSync{disk} },
	} {
		_, err := powerloss.Check(recordScenario(t, oldRecord, newRecord, wrap))
		assert.ErrorContains(t, err, "saving is reported as done, but", name)
	}
}

// This one ends well, so only a cut in the middle shows the fault.
func TestASyncAfterTheRenameIsCaught(t *testing.T) {
	scenario := recordScenario(t, oldRecord, newRecord, honest)
	scenario.Change.Start = func(disk *powerloss.Disk) func() error {
		return func() error {
			err := hostfile.Files{Disk: noFileSync{disk}}.Write(record, []byte(newRecord.Data), newRecord.Mode)
			return errors.Join(err, disk.SyncFile(record))
		}
	}
	_, err := powerloss.Check(scenario)
	assert.ErrorContains(t, err, "is neither old nor new")
}

func TestWhatIsNotSyncedSurvivesIndependently(t *testing.T) {
	disk := powerloss.NewDisk(hostWith(state{"/old": oldRecord}))
	file, err := disk.Create("/new")
	require.NoError(t, err)
	_, err = file.Write([]byte("ab"))
	require.NoError(t, errors.Join(err, disk.Remove("/old")))

	var want []state
	for _, old := range []entry{{}, oldRecord} {
		want = append(want, hostWith(state{"/old": old}))
		for _, data := range []string{"", "a", "\x00\x00", "ab"} {
			want = append(want, hostWith(state{"/old": old, "/new": {Data: data, Mode: 0o600}}))
		}
	}
	assert.ElementsMatch(t, want, disk.Survivors())
}
