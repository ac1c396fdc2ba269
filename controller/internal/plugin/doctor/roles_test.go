package doctor

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"bootlace/controller/options"
)

// distant is an API server that takes 10 ms to allow anything.
type distant struct{ client.Client }

func (distant) List(context.Context, client.ObjectList, ...client.ListOption) error { return nil }

func (distant) Create(_ context.Context, review client.Object, _ ...client.CreateOption) error {
	time.Sleep(10 * time.Millisecond)
	review.(*authorizationv1.SubjectAccessReview).Status.Allowed = true
	return nil
}

func TestTheMostNamespacesAreReviewedInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var opts options.Options
		for i := range 2000 {
			opts.PullSecretNamespaces = append(opts.PullSecretNamespaces, strconv.Itoa(i))
		}
		opts.HookNamespaces = opts.PullSecretNamespaces
		began := time.Now()
		access := reviewAccess(t.Context(), distant{}, &appsv1.Deployment{}, opts)
		assert.Less(t, time.Since(began), 10*time.Second)
		require.Len(t, access.Grants, 2*2001)
		for _, grant := range access.Grants {
			require.Len(t, grant.Allowed, len(grant.list.needs))
		}
	})
}
