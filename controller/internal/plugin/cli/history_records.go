package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/plugin/inspect"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan"
)

const recordTime = "2006-01-02 15:04 MST"

// deeds end a sentence about whoever has used the verb.
var deeds = map[v1alpha1.Verb]string{
	v1alpha1.VerbPause: "paused the pool", v1alpha1.VerbResume: "resumed the pool", v1alpha1.VerbRetry: "told the pool to retry",
	v1alpha1.VerbHold: "held", v1alpha1.VerbUnhold: "lifted the hold on",
	v1alpha1.VerbApprove: "approved", v1alpha1.VerbReject: "rejected", v1alpha1.VerbUnreject: "lifted the rejection of",
	v1alpha1.VerbExpedite: "declared an emergency for", v1alpha1.VerbUnexpedite: "ended the emergency for",
	v1alpha1.VerbPin: "pinned the pool to", v1alpha1.VerbUnpin: "unpinned the pool from",
}

func renderActions(pool *v1alpha1.BootcNodePool, style view.Style, now time.Time) string {
	page := prose{style: style}
	for _, action := range pool.Status.Actions {
		subject := strings.Join(action.Nodes, ", ")
		if action.MoreNodes {
			subject += " and more"
		} else if action.Digest != "" {
			subject = nameImage(pool, action.Digest)
		}
		sentence := strings.TrimSpace(cmp.Or(action.By, "Someone, not with the plugin,") + " " + cmp.Or(deeds[action.Verb], string(action.Verb)) + " " + subject)
		switch {
		case action.By != "":
		case action.Verb == v1alpha1.VerbUnexpedite:
			sentence = "The emergency for " + subject + " ended"
		case action.Verb == v1alpha1.VerbUnhold:
			sentence = "The hold on " + subject + " ended"
		}
		page.hang(view.Dim, action.At.In(now.Location()).Format(recordTime)+"  ", strings.TrimSuffix(sentence+": "+action.Reason, ": "))
	}
	return page.String()
}

func (e *env) nodeHistory(ctx context.Context, api client.Reader, name string) error {
	var node v1alpha1.BootcNode
	switch err := api.Get(ctx, client.ObjectKey{Name: name}, &node); {
	case inspect.NotInstalled(err):
		return inspect.ErrNotInstalled
	case apierrors.IsNotFound(err):
		return fmt.Errorf("there is no pool %q, and no node of that name in one; 'kubectl get bootlace' lists them", name)
	case err != nil:
		return fmt.Errorf("reading BootcNode %s: %w", name, err)
	case len(node.Status.Reboots) == 0 && !e.structured():
		fmt.Fprintf(e.ErrOut, "Node %s has not rebooted since it joined pool %s.\n", name, view.Text(node.Spec.Pool))
	}
	return e.print(append([]v1alpha1.Reboot{}, node.Status.Reboots...), renderReboots(node.Status.Reboots, e.style(), e.now()))
}

func renderReboots(reboots []v1alpha1.Reboot, style view.Style, now time.Time) string {
	page := prose{style: style}
	for _, reboot := range reboots {
		lead, images := reboot.BootedAt.In(now.Location()).Format(recordTime)+"  ", plan.NameImage(reboot.To.Digest, reboot.To.Version)
		if reboot.From != reboot.To {
			images = plan.NameImage(reboot.From.Digest, reboot.From.Version) + " to " + images
		} else {
			images = strings.TrimSuffix("rebooted on "+images, " on ")
		}
		page.hang(view.Dim, lead, images)
		page.hang("", strings.Repeat(" ", len(lead)), "Why: "+reboot.Why)
		if !reboot.CordonedAt.IsZero() {
			page.hang("", strings.Repeat(" ", len(lead)), "Out of service: "+duration.HumanDuration(max(reboot.BackAt.Sub(reboot.CordonedAt.Time), 0)))
		}
	}
	return page.String()
}
