package invariants

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/tests/framework/fakebootc"
)

// Host is a machine whose boots can be read, even while it is down. It
// must share this process's clock.
type Host interface {
	Journal() ([]fakebootc.Boot, error)
}

// Watcher records a live cluster's history. Its methods are safe for concurrent use.
type Watcher struct {
	streams       []*stream
	startRevision uint64
	startTime     time.Time
	stop          context.CancelFunc
	running       sync.WaitGroup
	hosts         map[string]Host

	mu    sync.Mutex
	rules Rules
}

// Watch records from now until Stop, or the end of ctx. The CRDs must be
// installed. hosts is keyed by node name.
func Watch(ctx context.Context, config *rest.Config, hosts map[string]Host, rules Rules) (*Watcher, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.Timeout = -1, 0
	objects, objectsErr := dynamic.NewForConfig(config)
	metadataOnly, metadataErr := metadata.NewForConfig(config)
	if err := errors.Join(objectsErr, metadataErr); err != nil {
		return nil, err
	}
	client := clients{objects: objects, metadata: metadataOnly}
	ours := func(s *stream) *stream {
		s.mayRelist = rules.CRDsChange
		return s
	}
	w := &Watcher{rules: rules.clone(), hosts: hosts, streams: []*stream{
		newStream(client, corev1.SchemeGroupVersion.WithResource("nodes"), func() metav1.Object { return &corev1.Node{} }),
		newStream(client, corev1.SchemeGroupVersion.WithResource("pods"), func() metav1.Object { return &corev1.Pod{} }),
		ours(newStream(client, v1alpha1.GroupVersion.WithResource("bootcnodes"), func() metav1.Object { return &v1alpha1.BootcNode{} })),
		ours(newStream(client, v1alpha1.GroupVersion.WithResource("bootcnodepools"), func() metav1.Object { return &v1alpha1.BootcNodePool{} })),
		newStream(client, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"),
			func() metav1.Object { return &policyv1.PodDisruptionBudget{} }),
	}}
	ctx, w.stop = context.WithCancel(ctx)
	for _, s := range w.streams {
		revision, err := s.start(ctx, &w.running)
		if err != nil {
			w.Stop()
			return nil, fmt.Errorf("watching %s: %w", s.name, err)
		}
		w.startRevision = max(w.startRevision, revision)
	}
	w.startTime = time.Now()
	return w, nil
}

// Stop ends the recording, and waits for that. Call Verify first.
func (w *Watcher) Stop() {
	w.stop()
	w.running.Wait()
}

// AllowStrayReboot declares one reboot, or power cycle, that the test itself causes.
func (w *Watcher) AllowStrayReboot(node string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rules.StrayReboots[node]++
}

// Excuse declares a kind of violation that the test provokes on a node.
func (w *Watcher) Excuse(node string, kind Kind) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rules.Excused[node] = append(slices.Clone(w.rules.Excused[node]), kind)
}

// Verify returns every violation since Watch. The cluster need not be at rest.
func (w *Watcher) Verify(ctx context.Context) error {
	history, err := w.History(ctx)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, violation := range Check(history, w.rules) {
		err = errors.Join(err, errors.New(violation.String()))
	}
	return err
}

// History returns all that has happened until now.
func (w *Watcher) History(ctx context.Context) (History, error) {
	// The hosts come first, so that the permit of each reboot is before the cut.
	hosts, err := w.readHosts()
	if err != nil {
		return History{}, err
	}
	history := History{Hosts: hosts, StartRevision: w.startRevision, StartTime: w.startTime}
	var cut uint64
	for i, s := range w.streams {
		changes, revision, err := s.catchUp(ctx)
		if err != nil {
			return History{}, fmt.Errorf("catching up with %s: %w", s.name, err)
		}
		if i == 0 {
			cut = revision
		}
		history.Changes = append(history.Changes, changes...)
	}
	// Past the first stream's revision, some streams know more than others.
	history.Changes = slices.DeleteFunc(history.Changes, func(c Change) bool { return c.Revision > cut })
	return history, nil
}

func (w *Watcher) readHosts() (map[string]HostRecord, error) {
	records := map[string]HostRecord{}
	for name, host := range w.hosts {
		readAt := time.Now()
		boots, err := host.Journal()
		if err != nil {
			return nil, fmt.Errorf("reading the journal of %s: %w", name, err)
		}
		if len(boots) == 0 {
			return nil, fmt.Errorf("the journal of %s is empty, so its reboots cannot be seen", name)
		}
		records[name] = HostRecord{Boots: boots, ReadAt: readAt}
	}
	return records, nil
}

func (r Rules) clone() Rules {
	strays, excused := map[string]int{}, map[string][]Kind{}
	maps.Copy(strays, r.StrayReboots)
	maps.Copy(excused, r.Excused)
	r.StrayReboots, r.Excused = strays, excused
	return r
}
