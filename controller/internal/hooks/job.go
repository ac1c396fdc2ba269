package hooks

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"bootlace/controller/api/cabundle"
	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/distribute"
	"bootlace/controller/plan"
)

// Our labels and annotations on a Job.
const (
	// keptLabel is on a failed Job that only waits for the cluster to collect it.
	keptLabel      = "bootc.dev/hook-kept"
	nodeAnnotation = "bootc.dev/node"
	// needsAnnotation tells a later process which copies the Job was made to use.
	needsAnnotation = "bootc.dev/copies"
)

const (
	defaultDeadline = 10 * time.Minute
	// backstopTTL collects a Job whose controller never comes back for its result.
	backstopTTL = 7 * 24 * time.Hour
	failedTTL   = 24 * time.Hour

	caVolume = "bootlace-trusted-ca"
	// systemRoots are where Debian's and Red Hat's families keep theirs.
	systemRoots = "/etc/ssl/certs:/etc/pki/tls/certs"
)

// trackingPrefixes start the labels and annotations by which deployment tools
// claim an object. They would prune a Job that had them, or wait for it.
var trackingPrefixes = []string{
	"app.kubernetes.io/instance", "app.kubernetes.io/managed-by", "applyset.kubernetes.io/", "argocd.argoproj.io/",
	"helm.sh/", "helm.toolkit.fluxcd.io/", "kubectl.kubernetes.io/last-applied-configuration",
	"kustomize.toolkit.fluxcd.io/", "meta.helm.sh/",
}

// jobName depends on the run alone, so that any process finds the same Job. Its
// fields are spelled out, since a Job must also be found across an upgrade.
func jobName(run plan.HookRun) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d %d %q %q %q", run.Node, run.Pool, run.SlotID, run.Point,
		run.Index, run.Attempt, run.Hook, run.OldDigest, run.NewDigest))
	suffix := fmt.Sprintf("-%x", sum[:5])
	const longestCronJob = 26 // Half of the name, so that the node shows too.
	words := strings.ReplaceAll(shorten(run.Hook.CronJob, longestCronJob)+"-"+run.Node, ".", "-")
	return shorten(words, validation.DNS1123LabelMaxLength-len(suffix)) + suffix
}

func shorten(name string, length int) string {
	return strings.TrimRight(name[:min(len(name), length)], "-.")
}

// newJob makes a run's Job from its CronJob's template. One that needs copies
// starts suspended: they are owned by it, and must exist before its pod.
func newJob(run plan.HookRun, template *batchv1.JobTemplateSpec, needs distribute.Needs) *batchv1.Job {
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: run.Hook.Namespace, Name: jobName(run),
			Labels: untracked(template.Labels), Annotations: untracked(template.Annotations),
		},
		Spec: *template.Spec.DeepCopy(),
	}
	needsText, _ := json.Marshal(needs) // Booleans always encode.
	metav1.SetMetaDataLabel(&job.ObjectMeta, v1alpha1.HookLabel, string(run.Point))
	metav1.SetMetaDataLabel(&job.Spec.Template.ObjectMeta, v1alpha1.HookLabel, string(run.Point))
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, nodeAnnotation, run.Node)
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, needsAnnotation, string(needsText))

	job.Spec.Suspend = new(needs != distribute.Needs{})
	job.Spec.ActiveDeadlineSeconds = cmp.Or(job.Spec.ActiveDeadlineSeconds, new(int64(defaultDeadline.Seconds())))
	job.Spec.TTLSecondsAfterFinished = new(int32(backstopTTL.Seconds()))
	injectIntoPod(&job.Spec.Template.Spec, run, needs)
	return job
}

// needsOf reads back what newJob was told.
func needsOf(job *batchv1.Job) (needs distribute.Needs) {
	_ = json.Unmarshal([]byte(job.Annotations[needsAnnotation]), &needs) // Without the annotation it needs nothing.
	return needs
}

func untracked(metadata map[string]string) map[string]string {
	metadata = maps.Clone(metadata)
	maps.DeleteFunc(metadata, func(key, _ string) bool {
		return slices.ContainsFunc(trackingPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	return metadata
}

// injectIntoPod adds only what Pod Security's restricted level allows.
func injectIntoPod(pod *corev1.PodSpec, run plan.HookRun, needs distribute.Needs) {
	pod.Tolerations = addOnce(pod.Tolerations, corev1.Toleration{
		Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
	})
	avoidDrainedNodes(pod)
	if needs.PullSecret {
		pod.ImagePullSecrets = addOnce(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: distribute.ImagePullSecretName})
	}
	if needs.CA && !slices.ContainsFunc(pod.Volumes, func(volume corev1.Volume) bool { return volume.Name == caVolume }) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: caVolume, VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: cabundle.ConfigMapName}, Optional: new(true)},
		}})
	}
	variables := environment(run, needs)
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			injectIntoContainer(&containers[i], variables, needs.CA)
		}
	}
}

// avoidDrainedNodes outweighs the scheduler's liking for an empty node, which is about to reboot.
// It goes by the label that comes with our cordons, and yields to preferences of the template's own.
func avoidDrainedNodes(pod *corev1.PodSpec) {
	pod.Affinity = cmp.Or(pod.Affinity, &corev1.Affinity{})
	pod.Affinity.NodeAffinity = cmp.Or(pod.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	preferred := &pod.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: 1, Preference: corev1.NodeSelectorTerm{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelNodeExcludeBalancers, Operator: corev1.NodeSelectorOpDoesNotExist}},
	}})
}

func injectIntoContainer(container *corev1.Container, variables []corev1.EnvVar, withCA bool) {
	// Programs differ in which case they prefer, so the template's https_proxy displaces HTTPS_PROXY too.
	variables = slices.DeleteFunc(slices.Clone(variables), func(ours corev1.EnvVar) bool {
		return slices.ContainsFunc(container.Env, func(own corev1.EnvVar) bool {
			return own.Name == ours.Name || strings.EqualFold(own.Name, ours.Name) && strings.HasSuffix(strings.ToUpper(own.Name), "_PROXY")
		})
	})
	// Ours come first, so that the template's can refer to them.
	container.Env = append(variables, container.Env...)
	if withCA && !slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.MountPath == cabundle.MountPath }) {
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: caVolume, MountPath: cabundle.MountPath, ReadOnly: true})
	}
}

func addOnce[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func environment(run plan.HookRun, needs distribute.Needs) []corev1.EnvVar {
	variables := []corev1.EnvVar{
		text("BOOTLACE_NODE", run.Node), text("BOOTLACE_POOL", run.Pool), text("BOOTLACE_HOOK", string(run.Point)),
		text("BOOTLACE_OLD_DIGEST", run.OldDigest), text("BOOTLACE_NEW_DIGEST", run.NewDigest),
	}
	if needs.Proxy {
		// The kubelet fills in both references.
		const direct = "$(BOOTLACE_NO_PROXY),$(KUBERNETES_SERVICE_HOST),kubernetes.default.svc"
		variables = append(variables,
			fromProxySecret("HTTP_PROXY", proxy.HTTPProxyKey), fromProxySecret("http_proxy", proxy.HTTPProxyKey),
			fromProxySecret("HTTPS_PROXY", proxy.HTTPSProxyKey), fromProxySecret("https_proxy", proxy.HTTPSProxyKey),
			fromProxySecret("BOOTLACE_NO_PROXY", proxy.NoProxyKey),
			corev1.EnvVar{Name: "NO_PROXY", Value: direct}, corev1.EnvVar{Name: "no_proxy", Value: direct})
	}
	if needs.CA {
		variables = append(variables,
			text("SSL_CERT_DIR", systemRoots+":"+cabundle.MountPath), text("BOOTLACE_CA_BUNDLE", path.Join(cabundle.MountPath, cabundle.Key)))
	}
	return variables
}

// text keeps the kubelet from expanding $(NAME) in the value.
func text(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")}
}

func fromProxySecret(name, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
		LocalObjectReference: corev1.LocalObjectReference{Name: proxy.SecretName}, Key: key, Optional: new(true),
	}}}
}
