package inspect

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/api/v1alpha1"
)

// cronJobs answers a Get with the error for that name.
type cronJobs struct {
	client.Reader
	errs map[string]error
}

func (c cronJobs) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return c.errs[key.Name]
}

func TestAMissingCronJobIsAProblemAndAnUnreadableOneIsNot(t *testing.T) {
	api := cronJobs{errs: map[string]error{
		"missing": apierrors.NewNotFound(batchv1.Resource("cronjobs"), "missing"),
		"hidden":  apierrors.NewForbidden(batchv1.Resource("cronjobs"), "hidden", errors.New("no Role")),
	}}
	var pools []*v1alpha1.BootcNodePool
	for _, name := range []string{"sound", "missing", "hidden"} {
		pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
		pool.Spec.Hooks.PostReboot = []v1alpha1.HookReference{{Namespace: "ops", CronJob: name}}
		pools = append(pools, pool)
	}
	var cluster Cluster
	assert.Equal(t, map[string]string{"missing": "CronJob ops/missing does not exist"}, cluster.HookProblems(t.Context(), api, pools))
	assert.False(t, cluster.Has(SourceHooks))
}
