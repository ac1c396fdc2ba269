//go:build e2e && linux

package chaos

import (
	"context"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const hookNamespace = "checks"

// hookLog has the points whose Jobs were made for each node, in order.
type hookLog struct {
	mutex  sync.Mutex
	points map[string][]plan.HookPoint
}

func (f *fixture) createHooks() v1alpha1.HooksSpec {
	return v1alpha1.HooksSpec{
		PreDrain: f.CreateHook(hookNamespace, "set-noout", f.WorkloadImage()),
		Finally:  f.CreateHook(hookNamespace, "unset-noout", f.WorkloadImage()),
	}
}

func (f *fixture) watchHooks() *hookLog {
	log := &hookLog{points: map[string][]plan.HookPoint{}}
	factory := informers.NewSharedInformerFactoryWithOptions(kubernetes.NewForConfigOrDie(f.Config), 0, informers.WithNamespace(hookNamespace))
	_, err := factory.Batch().V1().Jobs().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		if job, ok := object.(*batchv1.Job); ok {
			log.add(job.Annotations["bootc.dev/node"], plan.HookPoint(job.Labels[v1alpha1.HookLabel]))
		}
	}})
	require.NoError(f.t, err)
	ctx, cancel := context.WithCancel(f.Context())
	f.t.Cleanup(cancel)
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return log
}

func (l *hookLog) add(node string, point plan.HookPoint) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.points[node] = append(l.points[node], point)
}

// requireHooksRan allows more Jobs than reboots, since a slot may be given up.
func (f *fixture) requireHooksRan() {
	f.Await("each preDrain has had its finally", func(t *assert.CollectT) {
		f.hooks.mutex.Lock()
		defer f.hooks.mutex.Unlock()
		for _, node := range f.Nodes {
			points := f.hooks.points[node.Name]
			require.GreaterOrEqual(t, len(points), 2*(len(f.boots)-f.rollbacks), node.Name)
			assert.Equal(t, plan.Finally, points[len(points)-1], node.Name)
		}
	})
}
