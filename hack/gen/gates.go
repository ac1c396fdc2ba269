package gen

import (
	"bytes"
	_ "embed"
	"strings"
	"text/template"

	"bootlace/controller/plan"
)

//go:embed gates.md.tmpl
var gatesPage string

// addGates renders the manual's page of the planner's tables.
func addGates(_ string, files Files) error {
	page := bytes.NewBufferString("<!-- " + notice + " -->\n")
	err := template.Must(template.New("page").Funcs(template.FuncMap{"kinds": kindNames, "span": spanName}).Parse(gatesPage)).Execute(page, struct {
		Image                         []plan.ImageGate
		Download, Slot, Return, Abort []plan.Gate
		Waits                         []plan.WaitInfo
		Causes                        []plan.CauseInfo
	}{plan.ImageGates, plan.DownloadGates, plan.SlotGates, plan.ReturnGates, plan.AbortGates, plan.Waits, plan.Causes})
	files["docs/gates.md"] = page.Bytes()
	return err
}

func kindNames(set plan.SlotKind) string {
	var names []string
	for _, kind := range []struct {
		plan.SlotKind
		name string
	}{{plan.Update, "update"}, {plan.FirstUpdate, "first update"}, {plan.Rollback, "rollback"}, {plan.Reboot, "reboot"}, {plan.Repair, "repair"}, {plan.KubeletRestart, "restart"}} {
		if kind.In(set) {
			names = append(names, kind.name)
		}
	}
	return strings.Join(names, ", ")
}

func spanName(span plan.Span) string {
	return [...]string{plan.Once: "", plan.UntilPermit: "the permit", plan.UntilReboot: "the reboot", plan.UntilCompleted: "the pool has completed it", plan.Always: "it is replaced"}[span]
}
