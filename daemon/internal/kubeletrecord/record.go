// Package kubeletrecord stores what the daemon knows of the kubelet's config.json,
// in a file beside it.
package kubeletrecord

import (
	"context"
	"encoding/json"
	"fmt"

	"bootlace/daemon/decide"
	"bootlace/daemon/internal/hostfile"
	"bootlace/daemon/internal/kubeletauth"
)

// Load returns an empty record if the folder has none.
func Load(ctx context.Context, folder kubeletauth.Folder) (decide.KubeletRecord, error) {
	var record decide.KubeletRecord
	file, _, err := folder.Read(ctx, kubeletauth.RecordName)
	if err == nil && file.Exists && json.Unmarshal(file.Data, &record) != nil {
		// The parser's message could quote the content.
		return decide.KubeletRecord{}, fmt.Errorf("the record beside it, %s, is damaged", kubeletauth.RecordName)
	}
	return record, err
}

// Save removes the file if the record is empty.
func Save(ctx context.Context, folder kubeletauth.Folder, record decide.KubeletRecord) error {
	if !record.Exists() {
		// A write that was cut short may have left its draft.
		if err := folder.Put(ctx, hostfile.DraftOf(kubeletauth.ConfigName), kubeletauth.File{}); err != nil {
			return err
		}
		return folder.Put(ctx, kubeletauth.RecordName, kubeletauth.File{})
	}
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return folder.Put(ctx, kubeletauth.RecordName, kubeletauth.Private(data))
}
