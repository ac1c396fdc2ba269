package powerloss_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
	"bootlace/tests/framework/fakenode/memdisk"
)

const record = host.RunDir + "/record.json"

var oldRecord, newRecord = entry{Data: `{"old":1}`, Mode: 0o600}, entry{Data: `{"new":2}`, Mode: 0o600}

func withRecord(content entry) state { return hostWith(state{record: content}, host.RunDir) }

// saving writes the record, or removes it, on a disk that wrap may make dishonest.
func saving(content entry, wrap func(*memdisk.Disk) host.Disk) memdisk.Goal {
	return memdisk.Goal{
		Name: "saving",
		Start: func(disk *memdisk.Disk) func() error {
			files := wrap(disk)
			return func() error {
				if content == (entry{}) {
					return errors.Join(hostfile.Recover(files, record), hostfile.Remove(files, record))
				}
				return hostfile.Write(files, record, []byte(content.Data), content.Mode)
			}
		},
		Reached: exactly(withRecord(content)),
	}
}

func honest(disk *memdisk.Disk) host.Disk { return disk }

func recordScenario(t *testing.T, from, to entry, wrap func(*memdisk.Disk) host.Disk) memdisk.Scenario {
	t.Helper()
	before, goals := withRecord(from), []memdisk.Goal{saving(to, wrap), saving(entry{}, wrap)}
	return memdisk.Scenario{Before: before, Change: goals[0], Instead: goals[1:], Sound: oldOrNew(t, before, goals, record)}
}

func TestRecord(t *testing.T) {
	check(t, recordScenario(t, entry{}, newRecord, honest))
	check(t, recordScenario(t, oldRecord, newRecord, honest))
	check(t, recordScenario(t, oldRecord, entry{}, honest))
}

func TestRemovingATemporaryFileAloneIsDurable(t *testing.T) {
	disk := memdisk.New(hostWith(state{hostfile.TempOf(record): newRecord}, host.RunDir))
	require.NoError(t, hostfile.Remove(disk, record))
	assert.Equal(t, []state{withRecord(entry{})}, disk.Survivors())
}

type noFolderSync struct{ host.Disk }

func (noFolderSync) Sync(string) error { return nil }

type noFileSync struct{ host.Disk }

func (d noFileSync) Create(name string) (host.NewFile, error) {
	file, err := d.Disk.Create(name)
	return unsyncedFile{file}, err
}

type unsyncedFile struct{ host.NewFile }

func (unsyncedFile) Sync() error { return nil }

func TestAMissingSyncIsCaught(t *testing.T) {
	for name, wrap := range map[string]func(*memdisk.Disk) host.Disk{
		"file":   func(disk *memdisk.Disk) host.Disk { return noFileSync{disk} },
		"folder": func(disk *memdisk.Disk) host.Disk { return noFolderSync{disk} },
	} {
		_, err := memdisk.Check(recordScenario(t, oldRecord, newRecord, wrap))
		assert.ErrorContains(t, err, "saving is reported as done, but", name)
	}
}

// This one ends well, so only a cut in the middle shows the fault.
func TestASyncAfterTheRenameIsCaught(t *testing.T) {
	scenario := recordScenario(t, oldRecord, newRecord, honest)
	scenario.Change.Start = func(disk *memdisk.Disk) func() error {
		return func() error {
			err := hostfile.Write(noFileSync{disk}, record, []byte(newRecord.Data), newRecord.Mode)
			return errors.Join(err, disk.Sync(record))
		}
	}
	_, err := memdisk.Check(scenario)
	assert.ErrorContains(t, err, "is neither old nor new")
}
