package metrics

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-logr/logr"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	metricsPath   = "/metrics"
	reviewTimeout = 10 * time.Second
	// maxReviews bounds what unauthenticated clients can make the controller ask of the API server at once.
	maxReviews = 2
)

// guard passes on the requests whose bearer token may get the path /metrics.
type guard struct {
	api     kubernetes.Interface
	log     logr.Logger
	next    http.Handler
	reviews chan struct{}
}

func (g *guard) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	ctx, cancel := context.WithTimeout(request.Context(), reviewTimeout)
	defer cancel()
	switch status, err := g.review(ctx, bearerToken(request)); {
	case err != nil:
		if request.Context().Err() == nil {
			g.log.Error(err, "Cannot check a request for the metrics")
		}
		http.Error(w, "the token could not be checked: see the controller's log", http.StatusServiceUnavailable)
	case status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "a bearer token of this cluster is needed", status)
	case status == http.StatusForbidden:
		http.Error(w, "this user may not get "+metricsPath+": bind it to the chart's metrics-reader ClusterRole", status)
	default:
		g.next.ServeHTTP(w, request)
	}
}

func bearerToken(request *http.Request) string {
	scheme, token, _ := strings.Cut(request.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

// review returns the HTTP status for a token.
func (g *guard) review(ctx context.Context, token string) (int, error) {
	if token == "" {
		return http.StatusUnauthorized, nil
	}
	select {
	case g.reviews <- struct{}{}:
		defer func() { <-g.reviews }()
	case <-ctx.Done():
		return 0, fmt.Errorf("waiting for other reviews: %w", ctx.Err())
	}

	identity, err := g.api.AuthenticationV1().TokenReviews().Create(ctx,
		&authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
	if err != nil {
		return 0, fmt.Errorf("reviewing the token: %w", err)
	}
	if !identity.Status.Authenticated {
		return http.StatusUnauthorized, nil
	}
	access, err := g.api.AuthorizationV1().SubjectAccessReviews().Create(ctx, accessReview(identity.Status.User), metav1.CreateOptions{})
	if err != nil {
		return 0, fmt.Errorf("reviewing the access of %s: %w", identity.Status.User.Username, err)
	}
	if !access.Status.Allowed {
		return http.StatusForbidden, nil
	}
	return http.StatusOK, nil
}

func accessReview(user authenticationv1.UserInfo) *authorizationv1.SubjectAccessReview {
	extra := make(map[string]authorizationv1.ExtraValue, len(user.Extra))
	for key, value := range user.Extra {
		extra[key] = authorizationv1.ExtraValue(value)
	}
	return &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: user.Username, UID: user.UID, Groups: user.Groups, Extra: extra,
		NonResourceAttributes: &authorizationv1.NonResourceAttributes{Path: metricsPath, Verb: "get"},
	}}
}
