package sandbox

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"bootlace/daemon/agent"
	"bootlace/daemon/host"
	"bootlace/daemon/options"
	"bootlace/hack/chart"
	"bootlace/tests/framework/fakenode"
)

// mountRefresh is how long a kubelet leaves a pod's volumes stale, unless the pod's annotations change.
const mountRefresh = time.Minute

// daemonPod is the daemon's pod while it runs.
type daemonPod struct {
	uid types.UID
	// running is nil until the volumes are mounted.
	running *running
	// annotations are the pod's at the last refresh of its volumes.
	annotations map[string]string
	mountedAt   time.Time
}

// syncDaemon runs the daemon if it has a pod here. The caller holds k.mu.
func (k *kubelet) syncDaemon(ctx context.Context, pods []*corev1.Pod) error {
	index := slices.IndexFunc(pods, isLiveDaemon)
	if index < 0 {
		k.stopDaemon()
		return nil
	}
	pod := pods[index]
	if k.daemon == nil || k.daemon.uid != pod.UID {
		k.stopDaemon()
		k.daemon = &daemonPod{uid: pod.UID}
	}
	root := filepath.Join(k.dir, "pods", pod.Name)
	if !maps.Equal(k.daemon.annotations, pod.Annotations) || time.Since(k.daemon.mountedAt) >= mountRefresh {
		if err := mountVolumes(ctx, k.cluster.Client, pod, root); err != nil {
			return err
		}
		k.daemon.annotations, k.daemon.mountedAt = pod.Annotations, time.Now()
		time.AfterFunc(mountRefresh, k.wake.Notify)
	}
	if k.daemon.running != nil {
		return nil
	}
	podDir := filepath.Join(k.node.Host.Root(), fakenode.PodsDir, string(pod.UID))
	if err := errors.Join(os.MkdirAll(podDir, 0o750), mountHostPaths(pod, k.node.Host.Root(), root)); err != nil {
		return err
	}
	boundTo := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	config, err := k.cluster.serviceAccountConfig(ctx, pod.Namespace, pod.Spec.ServiceAccountName, boundTo)
	if err != nil {
		return err
	}
	k.daemon.running = k.node.Daemon.start(ctx, config, k.daemonMain(pod, root))
	return nil
}

func (k *kubelet) stopDaemon() {
	if k.daemon != nil && k.daemon.running != nil {
		k.daemon.running.stop()
	}
	k.daemon = nil
}

// daemonMain is the daemon's main function, for a container whose files are under root.
func (k *kubelet) daemonMain(pod *corev1.Pod, root string) entrypoint {
	return func(ctx context.Context, config *rest.Config, killed func() bool) error {
		opts, err := options.Parse(chart.Args(pod.Spec, environment(pod)), io.Discard)
		if err != nil {
			return err
		}
		opts.HostRoot = filepath.Join(root, opts.HostRoot)
		return agent.Run(ctx, config, agent.Config{
			Options: opts,
			Host:    mortalHost{Host: k.node.Host, mounts: host.Dir(opts.HostRoot), killed: killed},
			Pod:     host.Dir(root),
			Log:     k.node.Daemon.Log.logger(opts.Verbosity),
		})
	}
}

func environment(pod *corev1.Pod) map[string]string {
	env := map[string]string{}
	for _, variable := range pod.Spec.Containers[0].Env {
		switch source := variable.ValueFrom; {
		case source == nil:
			env[variable.Name] = variable.Value
		case source.FieldRef != nil && source.FieldRef.FieldPath == "spec.nodeName":
			env[variable.Name] = pod.Spec.NodeName
		case source.FieldRef != nil && source.FieldRef.FieldPath == "metadata.uid":
			env[variable.Name] = string(pod.UID)
		}
	}
	return env
}
