package agent

import (
	"context"
	"errors"
	"regexp"

	"bootlace/daemon/decide"
)

const (
	// bootChecksUnit is greenboot's. It goes back from an image that keeps failing its checks.
	bootChecksUnit = "greenboot-healthcheck.service"
	// bootCompleteUnit fails in the boot after a shutdown at which ostree could not install the staged image.
	bootCompleteUnit = "ostree-boot-complete.service"
)

// logQuery finds the line with a cause in what a unit has logged in one boot.
type logQuery struct {
	unit, boot string
	line       *regexp.Regexp
}

// The line stops short of a check's own output, which could hold anything.
var failedScript = regexp.MustCompile(`(?i)(required )?script \S+ fail(ed|ure)`)

var (
	failedFinalization = logQuery{bootCompleteUnit, "0", regexp.MustCompile(`failed on previous boot: (?P<cause>.*)`)}
	failedCheck        = logQuery{bootChecksUnit, "0", failedScript}
	earlierFailedCheck = logQuery{bootChecksUnit, "-1", failedScript}
)

// observeCauses reads the journal only after a failure. A cause that cannot be read is only not shown.
func (a *Agent) observeCauses(ctx context.Context, facts *decide.Facts) {
	if facts.BootChecks.Failed() {
		facts.Causes.FailedCheck = a.findLogLine(ctx, failedCheck)
	}
	if !facts.FellBack() {
		return
	}
	if unit, err := a.Host.Unit(ctx, bootCompleteUnit); err == nil && unit.Failed() {
		facts.Causes.FailedFinalization = a.findLogLine(ctx, failedFinalization)
	}
	if facts.BootChecks.Exists {
		facts.Causes.EarlierFailedCheck = a.findLogLine(ctx, earlierFailedCheck)
	}
}

// findLogLine asks until the journal has the line, and then no more in this boot.
func (a *Agent) findLogLine(ctx context.Context, q logQuery) string {
	if a.view.logLines[q] == "" && a.view.fresh {
		log, _ := a.bootc.Commands.Run(ctx, nil, "journalctl", "--boot="+q.boot, "--output=cat", "--lines=200", "_SYSTEMD_UNIT="+q.unit)
		if match := q.line.FindSubmatch(log); match != nil {
			a.view.logLines[q] = a.explain(errors.New(string(match[max(0, q.line.SubexpIndex("cause"))])))
		}
	}
	return a.view.logLines[q]
}
