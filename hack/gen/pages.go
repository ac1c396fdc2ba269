package gen

import (
	"bytes"
	"context"
	"embed"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"sigs.k8s.io/yaml"

	"bootlace/controller/plan"
	"bootlace/hack/tools"
)

//go:embed pages
var pageTemplates embed.FS

// addPages renders the reference pages that have tables from the code. The CRDs must have been added.
func addPages(root string, files Files) error {
	pages, err := template.New("").Funcs(template.FuncMap{
		"kinds": kindNames, "span": spanName, "lower": strings.ToLower, "fields": files.fields,
		"alerts": func() ([]alert, error) { return readAlerts(root) },
		"table": func(name string) (string, error) {
			return tools.Shell{Dir: root}.Run(context.Background(), "go", "run", "./controller/internal/reference", name)
		},
	}).ParseFS(pageTemplates, "pages/*.tmpl")
	if err != nil {
		return err
	}
	for _, page := range pages.Templates() {
		name, isPage := strings.CutSuffix(page.Name(), ".tmpl")
		if !isPage {
			continue
		}
		text := bytes.NewBufferString("<!-- " + notice + " -->\n")
		if err := page.Execute(text, plannerTables); err != nil {
			return err
		}
		files[referenceDir+"/"+name] = text.Bytes()
	}
	return nil
}

var plannerTables = struct {
	Image                         []plan.ImageGate
	Download, Slot, Return, Abort []plan.Gate
	Waits                         []plan.WaitInfo
	Causes                        []plan.CauseInfo
}{plan.ImageGates, plan.DownloadGates, plan.SlotGates, plan.ReturnGates, plan.AbortGates, plan.Waits, plan.Causes}

func kindNames(set plan.SlotKind) string {
	kinds := []struct {
		plan.SlotKind
		name string
	}{{plan.Update, "update"}, {plan.FirstUpdate, "first"}, {plan.Rollback, "rollback"}, {plan.Reboot, "reboot"}, {plan.Repair, "repair"}, {plan.KubeletRestart, "restart"}}
	var in, out []string
	for _, kind := range kinds {
		if kind.In(set) {
			in = append(in, kind.name)
		} else {
			out = append(out, kind.name)
		}
	}
	switch len(out) {
	case 0:
		return "all"
	case 1:
		return "all but " + out[0]
	default:
		return strings.Join(in, ", ")
	}
}

func spanName(span plan.Span) string {
	return [...]string{plan.Once: "", plan.UntilPermit: "the permit", plan.UntilReboot: "the reboot", plan.UntilCompleted: "it is completed", plan.Always: "it is replaced"}[span]
}

type alert struct {
	Alert, For  string
	Labels      struct{ Severity string }
	Annotations struct{ Summary string }
}

var alertVariable = regexp.MustCompile(`{{ \$(?:labels\.)?(\w+) }}`)

func readAlerts(root string) ([]alert, error) {
	content, err := os.ReadFile(filepath.Join(root, "charts/bootlace/files/alerts.yaml"))
	if err != nil {
		return nil, err
	}
	var file struct{ Groups []struct{ Rules []alert } }
	if err := yaml.Unmarshal(alertVariable.ReplaceAll(content, []byte("*$1*")), &file); err != nil {
		return nil, err
	}
	var alerts []alert
	for _, group := range file.Groups {
		alerts = append(alerts, group.Rules...)
	}
	return alerts, nil
}
