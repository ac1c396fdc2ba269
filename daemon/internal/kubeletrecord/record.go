// Package kubeletrecord stores what the daemon knows of the kubelet's config.json,
// in a file beside it.
package kubeletrecord

import (
	"context"
	"encoding/json"
	"fmt"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/kubeletfile"
)

// Load returns an empty record if the folder has none.
func Load(ctx context.Context, folder kubeletfile.Folder) (decide.KubeletRecord, error) {
	var record decide.KubeletRecord
	file, _, err := folder.Read(ctx, kubeletfile.RecordName)
	if err == nil && file.Exists && json.Unmarshal(file.Data, &record) != nil {
		// The parser's message could quote the content.
		return decide.KubeletRecord{}, fmt.Errorf("the record beside it, %s, is damaged", kubeletfile.RecordName)
	}
	return record, err
}

// Save removes the file if the record is empty.
func Save(ctx context.Context, folder kubeletfile.Folder, record decide.KubeletRecord) error {
	if !record.Exists() {
		// A write that was cut short may have left its draft.
		if err := folder.Put(ctx, hostfile.DraftOf(kubeletfile.ConfigName), kubeletfile.File{}); err != nil {
			return err
		}
		return folder.Put(ctx, kubeletfile.RecordName, kubeletfile.File{})
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return folder.Put(ctx, kubeletfile.RecordName, kubeletfile.Private(data))
}
