package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/internal/plugin/cleanup"
	"bootlace/controller/internal/plugin/view"
)

// cleanupReport is what cleanup did, or would do.
type cleanupReport struct {
	DryRun bool `json:"dryRun"`
	// Incomplete means that it stopped at an error, after these changes.
	Incomplete bool             `json:"incomplete,omitempty"`
	Changes    []cleanup.Change `json:"changes"`
	Hosts      cleanup.Hosts    `json:"hosts"`
}

func newCleanupCommand(e *env) *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "cleanup",
		Short: "Undo what an uninstall with pools in place left behind",
		Long: `Undo what an uninstall with pools in place left behind.

It revokes unused permits, lifts Bootlace's cordons but nobody else's, removes its
labels and annotations from Nodes, frees the ledger's slots, and removes the
pools' finalizers. It is safe to repeat.

It cannot reach the hosts, so it lists those that still hold credentials or an
unlocked image, with what to do. Pools and BootcNodes stay: a later install needs
the BootcNodes to clean the hosts.

It refuses while a controller runs: while its Deployment has replicas, one of its
pods runs, or its lease is held.

It lists Deployments, pods, Leases and ConfigMaps in all namespaces, and lists and
patches Nodes, pools and BootcNodes. It patches the ConfigMap bootc-ledger.`,
		Args: cobra.NoArgs,
		RunE: e.connected(func(ctx context.Context, api client.Client, _ []string) error { return e.cleanup(ctx, api, dryRun) }),
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "Print what would be done, and change nothing")
	return e.withOutputFlag(command)
}

func (e *env) cleanup(ctx context.Context, api client.Client, dryRun bool) error {
	remains, err := cleanup.Read(ctx, api)
	if err != nil {
		return err
	}
	if refusal := remains.Refusal(e.now()); refusal != "" {
		return errors.New("nothing was changed: " + refusal)
	}

	report := cleanupReport{DryRun: dryRun, Changes: []cleanup.Change{}, Hosts: remains.Hosts()}
	var failure error
	for _, change := range remains.Changes() {
		if !dryRun {
			if err := change.Apply(ctx, api); err != nil {
				report.Incomplete, failure = true, fmt.Errorf("%w; run cleanup again to go on", err)
				break
			}
		}
		report.Changes = append(report.Changes, change)
	}
	return errors.Join(failure, e.print(report, cleanupText(report, e.style())))
}

func cleanupText(report cleanupReport, style view.Style) string {
	page := prose{style: style}
	switch {
	case report.Incomplete:
		page.heading(view.Red, fmt.Sprintf("Stopped by an error, after %d of the changes.", len(report.Changes)))
	case len(report.Changes) == 0:
		page.heading(view.Bold, "There is nothing to undo in the API.")
	case report.DryRun:
		page.heading(view.Bold, "Would do (dry run):")
	default:
		page.heading(view.Bold, "Done:")
	}
	for _, line := range foldChanges(report.Changes) {
		page.hang("", "  - ", line)
	}

	advise := func(hosts []string, what, remedy string) {
		if len(hosts) > 0 {
			page.WriteString("\n")
			page.heading(view.Yellow, what)
			page.hang("", "  ", strings.Join(hosts, ", "))
			page.hang(view.Bold, "  Fix: ", remedy)
		}
	}
	const reinstall = "To have Bootlace do it, delete the pools but not the BootcNodes, and install the chart again."
	advise(report.Hosts.KubeletCredentials, "These hosts keep the global pull secret for good:",
		"Take its entries out of the kubelet's config.json and delete config.json.bootlace-record beside it, or revoke the credentials. "+reinstall)
	advise(report.Hosts.PullSecret, "These hosts had a pull secret in /run/ostree/auth.json:",
		"None is needed: a timer takes it out 10 minutes after the daemon stops, and so does a full reboot. Revoke it if a host is out of your hands.")
	advise(report.Hosts.Proxy, "These hosts had the proxy's settings in /run/bootlace/proxy.env:",
		"None is needed: a timer removes the file 10 minutes after the daemon stops, and so does a full reboot.")
	advise(report.Hosts.Unlocked, "These hosts may have an unlocked image, which any reboot would boot:",
		"Read bootc status there, and discard a staged image that you do not want. "+reinstall)
	advise(report.Hosts.Failed, "These nodes failed an update, and Bootlace no longer keeps work off them:",
		"Check each, and cordon it if it is unfit.")
	pinned := map[string][]string{}
	for _, host := range report.Hosts.Pinned {
		pinned[host.Command] = append(pinned[host.Command], host.Name)
	}
	for _, command := range slices.Sorted(maps.Keys(pinned)) {
		advise(pinned[command], "These hosts stay on a digest, and find no update by themselves:",
			"To have one follow a tag again, run this there, and reboot it:")
		page.command("  ", command)
	}
	return page.String()
}

// foldChanges gives one line to all objects that are treated alike.
func foldChanges(changes []cleanup.Change) []string {
	type treatment struct{ kind, actions string }
	var order []treatment
	objects := map[treatment][]string{}
	for _, change := range changes {
		key := treatment{change.Kind, strings.Join(change.Actions, ", ")}
		if !slices.Contains(order, key) {
			order = append(order, key)
		}
		objects[key] = append(objects[key], path.Join(change.Namespace, change.Name))
	}
	var lines []string
	for _, key := range order {
		lines = append(lines, fmt.Sprintf("%s %s: %s", key.kind, strings.Join(objects[key], ", "), key.actions))
	}
	return lines
}
