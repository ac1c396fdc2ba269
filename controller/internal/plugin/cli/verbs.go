package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan/marks"
)

// newVerbs returns the commands that make one edit to a pool or a Node.
func newVerbs(e *env) []*cobra.Command {
	return []*cobra.Command{
		e.poolVerb(&cobra.Command{Use: "pause POOL", Short: "Undo drains and start no reboot; downloads go on, and a reboot that has begun finishes"}, pause),
		e.poolVerb(&cobra.Command{Use: "resume POOL", Short: "Let a paused pool go on"}, resume),
		e.poolVerb(&cobra.Command{Use: "retry POOL", Short: "Forget a pool's failed nodes and the digests that it rejected itself, and try again"}, e.retry),
		e.poolVerb(&cobra.Command{Use: "refresh POOL", Short: "Check a pool's tag for a new digest now"}, e.refresh),
		newApproveCommand(e), newPromoteCommand(e), newExpediteCommand(e), newRejectCommand(e), newUnrejectCommand(e), newRollbackCommand(e),
		e.poolVerb(&cobra.Command{Use: "unpin POOL", Short: "Follow the reference again that a rollback or a promotion has overridden"}, unpin),
		e.nodeVerb(&cobra.Command{Use: "hold NODE", Short: "Keep rollouts away from a node"}, hold),
		e.nodeVerb(&cobra.Command{Use: "unhold NODE", Short: "Let a held node take part in rollouts again"}, unhold),
	}
}

// setPaused changes the spec, as any release of the controller reads it, and the annotation, which no sync from Git undoes.
func setPaused(paused bool, mark any) []field {
	return []field{{[]string{"spec", "rollout", "paused"}, paused}, annotation(v1alpha1.PausedAnnotation, mark)}
}

func pause(pool *v1alpha1.BootcNodePool) (edit, error) {
	change := edit{fields: setPaused(true, "true"), outcome: []string{"pool " + pool.Name + " paused"}}
	return change.unless(pool.Annotations[v1alpha1.PausedAnnotation] == "true", "pool "+pool.Name+" is paused already"), nil
}

func resume(pool *v1alpha1.BootcNodePool) (edit, error) {
	change := edit{fields: setPaused(false, nil), outcome: []string{"pool " + pool.Name + " resumed"}}
	return change.unless(!pool.Steered().Spec.Rollout.Paused, "pool "+pool.Name+" is not paused"), nil
}

func (e *env) retry(pool *v1alpha1.BootcNodePool) (edit, error) {
	return request(v1alpha1.RetryAnnotation, e.now(), "pool "+pool.Name+" will try again"), nil
}

func (e *env) refresh(pool *v1alpha1.BootcNodePool) (edit, error) {
	if pool.Spec.Image == nil {
		return edit{}, noImageError(pool)
	}
	return request(v1alpha1.RefreshAnnotation, e.now(), "pool "+pool.Name+" will check its image now"), nil
}

// request gives an annotation a value that it has not had.
func request(key string, now time.Time, outcome string) edit {
	return edit{fields: []field{annotation(key, now.UTC().Format(time.RFC3339Nano))}, outcome: []string{outcome}}
}

func noImageError(pool *v1alpha1.BootcNodePool) error {
	return fmt.Errorf("pool %s has no spec.image", pool.Name)
}

func hold(node *corev1.Node) (edit, error) {
	value := "true"
	if marks.Held(node) {
		value = node.Annotations[v1alpha1.HoldAnnotation] // It may be someone's reason for the hold.
	}
	change := edit{fields: []field{annotation(v1alpha1.HoldAnnotation, value)}, outcome: []string{"node " + node.Name + " held"}}
	return change.unless(marks.Held(node), "node "+node.Name+" is held already"), nil
}

func unhold(node *corev1.Node) (edit, error) {
	change := edit{fields: []field{annotation(v1alpha1.HoldAnnotation, nil)}, outcome: []string{"node " + node.Name + " is no longer held"}}
	return change.unless(!marks.Held(node), "node "+node.Name+" is not held"), nil
}
