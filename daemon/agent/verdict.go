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

// testimony is the line with a cause, in what a unit has logged in one boot.
type testimony struct {
	unit, boot string
	line       *regexp.Regexp
}

// The line stops short of a check's own output, which could hold anything.
var failedScript = regexp.MustCompile(`(?i)(required )?script \S+ fail(ed|ure)`)

var (
	failedFinalization = testimony{bootCompleteUnit, "0", regexp.MustCompile(`failed on previous boot: (?P<cause>.*)`)}
	failedCheck        = testimony{bootChecksUnit, "0", failedScript}
	earlierFailedCheck = testimony{bootChecksUnit, "-1", failedScript}
)

// observeCauses reads the journal only after a failure. A cause that cannot be read is only not shown.
func (a *agent) observeCauses(ctx context.Context, facts *decide.Facts) {
	if facts.BootChecks.Failed() {
		facts.Causes.FailedCheck = a.hear(ctx, failedCheck)
	}
	if !facts.FellBack() {
		return
	}
	if unit, err := a.Host.Unit(ctx, bootCompleteUnit); err == nil && unit.Failed() {
		facts.Causes.FailedFinalization = a.hear(ctx, failedFinalization)
	}
	if facts.BootChecks.Exists {
		facts.Causes.EarlierFailedCheck = a.hear(ctx, earlierFailedCheck)
	}
}

// hear asks until the journal has the line, and then no more in this boot.
func (a *agent) hear(ctx context.Context, t testimony) string {
	if a.view.heard[t] == "" && a.view.fresh {
		log, _ := a.bootc.Commands.Run(ctx, nil, "journalctl", "--boot="+t.boot, "--output=cat", "--lines=200", "_SYSTEMD_UNIT="+t.unit)
		if match := t.line.FindSubmatch(log); match != nil {
			a.view.heard[t] = a.explain(errors.New(string(match[max(0, t.line.SubexpIndex("cause"))])))
		}
	}
	return a.view.heard[t]
}
