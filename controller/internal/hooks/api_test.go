package hooks

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// fakeAPI is a client's transport, with one CronJob and one Job at most, and that Job's pods.
type fakeAPI struct {
	client kubernetes.Interface

	mu      sync.Mutex
	cronJob *batchv1.CronJob
	job     *batchv1.Job
	pods    []corev1.Pod
	// refusal, unless zero, is the status of every response.
	refusal  int
	requests int
}

func newFakeAPI(t *testing.T) *fakeAPI {
	api := &fakeAPI{}
	var err error
	api.client, err = kubernetes.NewForConfig(&rest.Config{Host: "http://api.invalid", Transport: api, QPS: -1})
	require.NoError(t, err)
	return api
}

func (api *fakeAPI) with(change func()) {
	api.mu.Lock()
	defer api.mu.Unlock()
	change()
}

func (api *fakeAPI) RoundTrip(request *http.Request) (*http.Response, error) {
	api.mu.Lock()
	defer api.mu.Unlock()
	api.requests++
	response := httptest.NewRecorder()
	response.Header().Set("Content-Type", "application/json")
	var body any
	switch path := request.URL.Path; {
	case api.refusal != 0:
		response.WriteHeader(api.refusal)
	case strings.HasSuffix(path, "/pods"):
		body = corev1.PodList{Items: api.pods}
	case strings.Contains(path, "/cronjobs/") && api.cronJob != nil:
		body = api.cronJob
	case strings.Contains(path, "/jobs/") && api.job != nil:
		if body = api.job; request.Method == http.MethodDelete {
			api.job = nil
		}
	default:
		response.WriteHeader(http.StatusNotFound)
	}
	err := json.NewEncoder(response).Encode(body)
	return response.Result(), err
}
