package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"bootlace/daemon/decide"
	"bootlace/daemon/host"
	"bootlace/daemon/internal/hostfile"
)

const recordFile = host.RunDir + "/record.json"

// storedRecord names its kernel's boot, because what it lists ends with that boot
// even where /run does not.
type storedRecord struct {
	BootID string `json:"bootID"`
	decide.Record
}

func (a *Agent) loadRecord(bootID string) (decide.Record, error) {
	data, err := hostfile.Read(a.disk, recordFile)
	if err != nil {
		return decide.Record{}, err
	}
	var stored storedRecord
	if data != nil {
		if err := json.Unmarshal(data, &stored); err != nil {
			return decide.Record{}, fmt.Errorf("%s is damaged: %w", recordFile, err)
		}
	}
	if stored.BootID != bootID {
		return decide.Record{}, hostfile.Remove(a.disk, recordFile)
	}
	return stored.Record, nil
}

// saveRecord leaves no file for an empty record. Like a call to the host, it does
// nothing once ctx has ended: a step that was cut short has no outcome to note.
func (a *Agent) saveRecord(ctx context.Context, facts decide.Facts) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if facts.Record == (decide.Record{}) {
		return hostfile.Remove(a.disk, recordFile)
	}
	data, err := json.Marshal(storedRecord{BootID: facts.Boot.ID, Record: facts.Record})
	if err != nil {
		return err
	}
	return hostfile.Write(a.disk, recordFile, data, 0o600)
}
