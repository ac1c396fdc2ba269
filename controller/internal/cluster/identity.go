package cluster

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
)

// CheckIdentity returns an error unless this process is that ServiceAccount. The chart's admission policies
// name it and the daemon's in text, so after a tool has moved or renamed the objects they guard nothing.
func CheckIdentity(ctx context.Context, api authenticationclient.SelfSubjectReviewInterface, namespace, account string) error {
	review, err := api.Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("asking the API server who this is: %w", err)
	}
	if is, want := review.Status.UserInfo.Username, "system:serviceaccount:"+namespace+":"+account; is != want {
		return fmt.Errorf("this is %s, but its flags and the admission policies are for %s, so those policies would guard nothing. "+
			"Do not set kustomize's namespace, namePrefix or nameSuffix: render the chart for that namespace and name", is, want)
	}
	return nil
}
