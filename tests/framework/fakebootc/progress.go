package fakebootc

import (
	"encoding/json"
	"io"
	"strconv"
)

// ImageBytes is the size of every image, as progress tells it. Half has arrived
// while a PullDelay lasts.
const ImageBytes = 800 << 20

// progressEvent is ProgressSteps or, with its byte counts, ProgressBytes.
type progressEvent struct {
	Type        string `json:"type"`
	Task        string `json:"task"`
	Description string `json:"description"`
	ID          string `json:"id"`
	*ByteCounts
	StepsCached int        `json:"stepsCached"`
	Steps       int        `json:"steps"`
	StepsTotal  int        `json:"stepsTotal"`
	Subtasks    []struct{} `json:"subtasks"`
}

// ByteCounts is the part of a progress event that only a download has.
type ByteCounts struct {
	BytesCached int64 `json:"bytesCached"`
	Bytes       int64 `json:"bytes"`
	BytesTotal  int64 `json:"bytesTotal"`
}

// progress writes the lines of --progress-fd. As in bootc, a full pipe blocks it,
// and a broken one does no harm.
type progress struct {
	pipe    io.Writer
	started bool
}

func (p *process) openProgress(args arguments) error {
	if !args.has(flagProgress) {
		return nil
	}
	fd, err := strconv.Atoi(args.flags[flagProgress])
	if err != nil || fd <= 2 {
		return usagef("invalid value '%s' for '--%s'", args.flags[flagProgress], flagProgress)
	}
	if p.Pipe != nil {
		p.progress.pipe = p.Pipe(fd)
	}
	if p.progress.pipe == nil {
		return failure("not a pipe")
	}
	return nil
}

func (p *progress) pulled(digest string, bytes int64) {
	p.send(progressEvent{
		Type: "ProgressBytes", Task: "pulling", Description: "Pulling Image: " + digest, ID: digest,
		ByteCounts: &ByteCounts{Bytes: bytes, BytesTotal: ImageBytes}, Steps: int(bytes / ImageBytes),
	})
}

func (p *progress) began(task, digest string) {
	p.send(progressEvent{Type: "ProgressSteps", Task: task, Description: task, ID: digest})
}

func (p *progress) send(event progressEvent) {
	if p.pipe == nil {
		return
	}
	if !p.started {
		p.started = true
		_, _ = io.WriteString(p.pipe, `{"type":"Start","version":"0.1.0"}`+"\n")
	}
	event.StepsTotal, event.Subtasks = 1, []struct{}{}
	_ = json.NewEncoder(p.pipe).Encode(event)
}
