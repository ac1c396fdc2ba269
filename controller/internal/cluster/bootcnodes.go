package cluster

import (
	"context"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/plan"
)

const bootcNodeResource = "bootcnodes"

// trusting skips checks that the API server has made already.
var trusting = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// WriteBootcNode implements rollout.Store.
func (s *Store) WriteBootcNode(ctx context.Context, change plan.BootcNodeChange) (*v1alpha1.BootcNode, error) {
	before, after := change.Before, change.After
	send := func(request *rest.Request, body any) rest.Result {
		return request.Resource(bootcNodeResource).Timeout(requestTimeout).Body(body).Do(ctx)
	}
	if after == nil {
		unchanged := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &before.UID, ResourceVersion: &before.ResourceVersion}}
		return nil, send(s.own.Delete().Name(change.Node), unchanged).Error()
	}
	request := s.own.Post()
	if before != nil {
		request = s.own.Put().Name(change.Node)
	}
	// The API server would parse a status only to ignore it.
	body, err := bodyOf(send(request, &v1alpha1.BootcNode{ObjectMeta: after.ObjectMeta, Spec: after.Spec}))
	if err != nil {
		return nil, err
	}
	stored, err := DecodeBootcNode(body)
	if err != nil {
		return nil, err
	}
	return s.strings.trimBootcNode(stored), nil
}
