package decide

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	api "bootlace/controller/api/v1alpha1"
)

func TestAttemptedPermit(t *testing.T) {
	stopping := func(f *Facts) { f.Boot, f.Bootc = Boot{Stopping: true}, nil }
	report := func(f *Facts) { f.Node.Status = Status(*f, Next(*f)) }
	cameBack := func(f *Facts) {
		f.Boot, f.Bootc = Boot{Boot: api.Boot{ID: "next"}}, &BootcStatus{Booted: entry(oldImage)}
		f.Record = Record{Timer: f.Record.Timer}
	}
	forgotten := func(f *Facts) { f.Node.Status.AttemptedPermit = "" }
	inhibited := func(f *Facts) { f.Boot.BlockedBy = "a backup" }

	for name, test := range map[string]struct {
		facts Facts
		want  string
	}{
		"before it arms":            {facts(staged, permit), "p"},
		"before it reboots":         {facts(staged, permit, armed), "p"},
		"in the next boot":          {facts(staged, permit, report, stopping, report, cameBack), "p"},
		"after the permit has gone": {facts(staged, permit, report, cameBack, func(f *Facts) { f.Node.Spec.Permit = nil }), "p"},
		"by an earlier release":     {facts(staged, permit, armed, report, stopping, report, forgotten, cameBack), "p"},
		"a later permit is kept":    {facts(staged, permit, failing(Arm), stopping, func(f *Facts) { f.Node.Status.AttemptedPermit = "request" }), "request"},

		"without a permit":        {facts(staged), ""},
		"an expired permit":       {facts(staged, permit, later(time.Hour)), ""},
		"someone else's shutdown": {facts(staged, report, permit, stopping), ""},
		"and the boot after it":   {facts(staged, report, permit, stopping, report, cameBack), ""},
		"a lock on shutdown":      {facts(staged, permit, inhibited, report, stopping, report, cameBack), ""},
		"it could not be armed":   {facts(staged, permit, report, failing(Arm)), ""},
		"since a shutdown began":  {facts(staged, permit, report, failing(Arm), stopping, report, cameBack), ""},
	} {
		assert.Equal(t, test.want, Status(test.facts, Next(test.facts)).AttemptedPermit, name)
	}
}
