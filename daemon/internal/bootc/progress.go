package bootc

import (
	"context"
	"encoding/json"

	"bootlace/controller/api/v1alpha1"
)

// progressFlag names the pipe of host.Command.Progress.
const progressFlag = "--progress-fd=3"

// reportsProgress tries the flag, which is hidden from the help, together with all
// that its pipe needs of the host. Whatever goes wrong, the answer is no.
func (c Client) reportsProgress(ctx context.Context) bool {
	c.Commands.WithProgress = true
	_, err := c.Commands.Run(ctx, nil, "bootc", "switch", progressFlag, "--help")
	return err == nil
}

// ParseProgress reads a line of bootc's progress. One about a later task than the
// download gives nil. ok is false for a line that is torn or makes no sense.
func ParseProgress(line []byte) (_ *v1alpha1.DownloadProgress, ok bool) {
	var event struct {
		Type       string `json:"type"`
		Bytes      int64  `json:"bytes"`
		BytesTotal int64  `json:"bytesTotal"`
	}
	if json.Unmarshal(line, &event) != nil || event.Bytes < 0 {
		return nil, false
	}
	if event.Type != "ProgressBytes" || event.BytesTotal <= 0 {
		return nil, true
	}
	return &v1alpha1.DownloadProgress{Bytes: min(event.Bytes, event.BytesTotal), TotalBytes: event.BytesTotal}, true
}
