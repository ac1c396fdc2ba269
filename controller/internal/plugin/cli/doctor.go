package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/discovery"

	"bootlace/controller/internal/plugin/doctor"
	"bootlace/controller/internal/plugin/view"
)

func newDoctorCommand(e *env) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation, and say how to mend each finding",
		Long: `Check the installation, and say how to mend each finding. Nothing is changed.

  CRDs            They have every field that this plugin knows.
  Controller      There is one, it runs, and a replica leads.
  Roles           The controller can read Secrets and run hooks in the namespaces
                  that its flags list, and in no other.
  Pod Security    The API server takes the daemon's pod in a dry run. This needs
                  no pool.
  Secrets         Each that a pool or the chart names is allowed, exists and can
                  be read by the controller, and each pull secret parses.
  Daemons         Each node of a pool has a daemon that is ready and has reported.
  bootc           Each node of a pool with an image can lock a staged one.
  Other updaters  bootc-operator is not installed. kured, the Plans of
                  system-upgrade-controller and OpenShift's machine-config-daemon
                  share no node with Bootlace. They are known by the names of
                  their workloads or images.
  Pools           None is degraded, as by a password that a registry refuses.

It lists Deployments, DaemonSets, pods and RoleBindings in all namespaces, and
pools and BootcNodes; gets the CRDs, the lease, namespaces and those Secrets; and
creates SubjectAccessReviews and, in a dry run, a pod. A check that you lack the
permission for says so.

It exits 0 if every check passed, and 1 if one failed or could not be made.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return runDoctor(command, e) },
	}
	e.addOutputFlag(command)
	return command
}

func runDoctor(command *cobra.Command, e *env) error {
	api, err := e.client()
	if err != nil {
		return err
	}
	config, err := e.kube.ToRESTConfig()
	if err != nil {
		return err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	// Without a cluster, every check would give the same excuse.
	if err := server.RESTClient().Get().AbsPath("/api").Do(command.Context()).Error(); err != nil {
		return fmt.Errorf("reaching the cluster: %w", err)
	}

	report := doctor.Diagnose(doctor.Gather(command.Context(), api, server.RESTClient(), e.now()))
	if e.structured() {
		err = e.print(report)
	} else {
		_, err = io.WriteString(e.Out, doctorText(report, e.style()))
	}
	if err == nil && report.Count(doctor.Passed) < len(report.Checks) {
		return errReported
	}
	return err
}

func doctorText(report doctor.Report, style view.Style) string {
	const indent = "      "
	page := prose{style: style}
	for _, check := range report.Checks {
		switch check.Result {
		case doctor.Passed:
			page.hang(view.Green, "ok    ", check.Name+": "+check.Summary)
		case doctor.Failed:
			page.hang(view.Red, "FAIL  ", check.Name)
		case doctor.Unchecked:
			page.hang(view.Yellow, "?     ", check.Name)
		}
		for _, finding := range check.Findings {
			page.hang("", indent+"- ", finding.Problem)
			page.hang(view.Bold, indent+"  Fix: ", finding.Remedy)
			page.command(indent+"  ", finding.Command)
		}
		for _, line := range check.HostLines() {
			page.hang("", indent, line)
		}
		for _, gap := range check.Gaps {
			page.hang("", indent+"- ", "not checked: "+gap)
		}
	}
	fmt.Fprintf(&page, "\n%d passed, %d failed, %d not checked\n",
		report.Count(doctor.Passed), report.Count(doctor.Failed), report.Count(doctor.Unchecked))
	return page.String()
}

// prose lays out paragraphs, whose text may come from anywhere.
type prose struct {
	strings.Builder
	style view.Style
}

// hang writes text after a lead of ASCII, and indents its further lines as far.
func (p *prose) hang(tone view.Tone, lead, text string) {
	margin := p.style.Paint(tone, lead)
	for _, line := range view.Wrap(text, p.style.Columns()-len(lead)) {
		p.WriteString(margin + line + "\n")
		margin = strings.Repeat(" ", len(lead))
	}
}

// command writes a shell command, if there is one, so that it can be pasted:
// it is broken only between words.
func (p *prose) command(indent, command string) {
	const more, deeper = " \\", "  "
	line := ""
	for word := range strings.FieldsSeq(view.Text(command)) {
		switch {
		case line == "":
			line = indent + deeper + word
		case len(line+" "+word+more) > p.style.Columns():
			p.WriteString(p.style.Paint(view.Cyan, line+more) + "\n")
			line = indent + deeper + deeper + word
		default:
			line += " " + word
		}
	}
	if line != "" {
		p.WriteString(p.style.Paint(view.Cyan, line) + "\n")
	}
}
