package cli

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/cluster"
	"bootlace/controller/internal/hooks"
	"bootlace/controller/internal/plugin/doctor"
	"bootlace/controller/internal/plugin/view"
	"bootlace/controller/plan/marks"
)

func TestDoctorText(t *testing.T) {
	pod := func(node string, status corev1.PodStatus) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "bootlace-system", Name: "daemon-" + node},
			Spec:       corev1.PodSpec{NodeName: node}, Status: status,
		}
	}
	ready := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	crashing := corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: "starting\nno D-Bus\x1b[2J\rok    forged\n"}},
	}}}
	node := func(name string, conditions ...metav1.Condition) v1alpha1.BootcNode {
		return v1alpha1.BootcNode{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.BootcNodeSpec{ManageImage: true},
			Status: v1alpha1.BootcNodeStatus{Conditions: conditions, Host: v1alpha1.HostInfo{BootcVersion: "1.16.9", SELinux: v1alpha1.SELinuxEnforcing}},
		}
	}
	idle := metav1.Condition{Type: v1alpha1.ConditionIdle, Reason: v1alpha1.ReasonIdle}
	locks := metav1.Condition{Type: v1alpha1.ConditionCanLock, Status: metav1.ConditionTrue}
	secret := func(namespace, name string) v1alpha1.SecretReference {
		return v1alpha1.SecretReference{Namespace: namespace, Name: name}
	}

	object := func(name string, ready corev1.ConditionStatus, changes ...func(*corev1.Node)) corev1.Node {
		node := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
		for _, change := range changes {
			change(&node)
		}
		return node
	}
	const up, down = corev1.ConditionTrue, corev1.ConditionUnknown
	member := func(node *corev1.Node) { node.Labels = map[string]string{"node-role.kubernetes.io/etcd": "true"} }
	held := func(node *corev1.Node) { node.Annotations = map[string]string{v1alpha1.HoldAnnotation: "true"} }
	cordoned := func(node *corev1.Node) { node.Spec.Unschedulable = true }
	inSlot := func(node *corev1.Node) { marks.Cordon(node, marks.Slot{ID: "1"}) }
	hook := func(namespace string) v1alpha1.HookReference {
		return v1alpha1.HookReference{Namespace: namespace, CronJob: "check"}
	}

	for name, edit := range map[string]func(*doctor.Facts){
		"sound": func(f *doctor.Facts) {
			f.NodeObjects.Value = []corev1.Node{object("worker-1", up, cordoned, held), object("away", down, inSlot), object("in-no-pool", down, member)}
			f.Hooks = []doctor.Hook{{Ref: hook("storage"), Allowed: true}}
			f.Nodes.Value = append(f.Nodes.Value, node("away", locks, metav1.Condition{Type: v1alpha1.ConditionIdle, Reason: v1alpha1.ReasonRebooting}))
			f.Updaters.Value = []doctor.Updater{{Program: "kured", Nodes: doctor.Fact[[]string]{Value: []string{"elsewhere"}}}}
			f.Secrets = []doctor.Secret{{Ref: secret("team-a", "additional"), Allowed: true, Optional: true, Missing: true}}
		},
		"broken": func(f *doctor.Facts) {
			f.NodeObjects.Value = []corev1.Node{
				object("worker-1", up, member), object("etcd-2", down, member, held), object("old", up, cordoned), object("bare", down),
			}
			f.Hooks = []doctor.Hook{
				{Ref: hook("kube-system"), Pools: []string{"pool a"}},
				{Ref: hook("storage"), Pools: []string{"pool b"}, Allowed: true, Problem: doctor.Fact[string]{Value: hooks.Unusable(hook("storage"), nil)}},
			}
			f.CRDs = cluster.OutdatedCRDError{Problem: "the CRD bootcnodes.node.bootc.dev is not installed"}
			f.Controllers.Value[0].Status.AvailableReplicas = 0
			f.Controllers.Value[0].Labels = map[string]string{"app.kubernetes.io/version": "9.9.9"}
			f.ControllerPods.Value = []corev1.Pod{pod("", corev1.PodStatus{Conditions: []corev1.PodCondition{
				{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/3 nodes are available"},
			}})}
			f.Access.BindingsErr = errors.New("listing RoleBindings: forbidden")
			f.Admission.Value = doctor.Admission{Refusal: "violates PodSecurity", ByPodSecurity: true}
			f.Secrets = []doctor.Secret{
				{Ref: secret("team-b", "os-pull"), Users: []string{"pool edge"}},
				{Ref: secret("team-a", "gone"), Users: []string{"pool a", "pool b"}, Allowed: true, Missing: true},
				{Ref: secret("team-a", "empty"), Users: []string{"pool c"}, Allowed: true, Fault: errors.New("it has no key .dockerconfigjson")},
			}
			f.Nodes.Value = append(f.Nodes.Value, node("bare"), node("crashing", idle, locks), node("silent"),
				node("old", idle, metav1.Condition{Type: v1alpha1.ConditionCanLock, Status: metav1.ConditionFalse}),
				node("debian", idle, metav1.Condition{Type: v1alpha1.ConditionDegraded, Reason: v1alpha1.ReasonNotBootc}))
			f.DaemonPods.Value = append(f.DaemonPods.Value, pod("crashing", crashing), pod("silent", ready), pod("old", ready), pod("debian", ready))
			debian := &f.Nodes.Value[len(f.Nodes.Value)-1].Status
			debian.Boot.ID, debian.Host = "any", v1alpha1.HostInfo{SELinux: v1alpha1.SELinuxDisabled}
			denied := node("denied", idle, metav1.Condition{Type: v1alpha1.ConditionDegraded, Reason: v1alpha1.ReasonSELinuxDenied,
				Message: "SELinux keeps a command from starting: systemd could not open the command's output files in /run/bootlace"})
			denied.Status.Host.BootcVersion = ""
			composefs := node("composefs", idle, locks)
			composefs.Spec.PullSecretRef = new(secret("team-a", "os-pull"))
			composefs.Status.Host = v1alpha1.HostInfo{BootcVersion: "1.12.1", Composefs: true, SELinux: v1alpha1.SELinuxDisabled}
			f.Nodes.Value, f.DaemonPods.Value = append(f.Nodes.Value, denied, composefs), append(f.DaemonPods.Value, pod("denied", ready), pod("composefs", ready))
			shared := doctor.Fact[[]string]{Value: []string{"worker-1"}}
			f.Updaters.Value = []doctor.Updater{
				{Program: "kured", Workload: "DaemonSet kube-system/kured", Nodes: shared},
				{Program: "machine-config-daemon", Workload: "DaemonSet mco/machine-config-daemon", Nodes: shared},
				{Program: "system-upgrade-controller", Workload: "Deployment upgrades/controller", Nodes: shared},
				{Program: "bootc-operator", Workload: "Deployment bootc/operator"},
			}
			f.Pools.Value[0].Spec.NodeSelector.MatchLabels = map[string]string{"role": "worker", corev1.LabelTopologyZone: "a"}
			f.Pools.Value = append(f.Pools.Value, v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: "everything"}, Status: *f.Pools.Value[0].Status.DeepCopy()})
			f.Pools.Value[0].Status.Conditions[0].Status = metav1.ConditionTrue
			f.Pools.Value[0].Status.Conditions[0].Reason = v1alpha1.ReasonTagResolutionError
			f.Pools.Value[0].Status.Conditions[0].Message = "the registry answers 401 Unauthorized"
		},
		"absent": func(f *doctor.Facts) {
			*f = doctor.Facts{}
			f.Options.Err = errors.New("there is no controller to take the flags from")
		},
	} {
		t.Run(name, func(t *testing.T) {
			var f doctor.Facts
			f.Controllers.Value = []appsv1.Deployment{{
				ObjectMeta: metav1.ObjectMeta{Namespace: "bootlace-system", Name: "bootlace-controller"},
				Status:     appsv1.DeploymentStatus{AvailableReplicas: 1},
			}}
			f.Options.Value.DaemonNamespace, f.Options.Value.PullSecretNamespaces = "bootlace-system", []string{"bootlace-system", "team-a"}
			f.Nodes.Value, f.DaemonPods.Value = []v1alpha1.BootcNode{node("worker-1", idle, locks)}, []corev1.Pod{pod("worker-1", ready)}
			f.Pools.Value = []v1alpha1.BootcNodePool{{
				ObjectMeta: metav1.ObjectMeta{Name: "workers"},
				Spec:       v1alpha1.BootcNodePoolSpec{NodeSelector: metav1.LabelSelector{MatchLabels: map[string]string{"node-restriction.kubernetes.io/role": "worker"}}},
				Status:     v1alpha1.BootcNodePoolStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionDegraded, Reason: v1alpha1.ReasonHealthy}}},
			}}
			edit(&f)
			assertGoldenText(t, "doctor-"+name, func(style view.Style) string { return doctorText(doctor.Diagnose(&f), style) })
		})
	}
}
