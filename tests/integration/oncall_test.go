package integration

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"bootlace/controller/api/v1alpha1"
	"bootlace/hack/chart"
	"bootlace/tests/framework/apiserver"
	"bootlace/tests/framework/fixtures/osimage"
)

var buildNotifier = buildOnce("notifier")

// receiver is a webhook, behind the registry's CA.
type receiver struct {
	*httptest.Server
	mu    sync.Mutex
	texts []string
}

func (f *fixture) newReceiver(hangs bool) *receiver {
	r := &receiver{}
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var message struct{ Pool, Event, Text string }
		if assert.NoError(f.t, json.NewDecoder(request.Body).Decode(&message)); hangs {
			<-request.Context().Done()
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.texts = append(r.texts, message.Event+": "+message.Text)
	}))
	serving, err := f.Registry.CA.Server("127.0.0.1")
	require.NoError(f.t, err)
	r.TLS = &tls.Config{Certificates: []tls.Certificate{serving.TLS()}}
	r.StartTLS()
	f.t.Cleanup(func() {
		r.CloseClientConnections()
		r.Close()
	})
	return r
}

func (r *receiver) got() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.texts)
}

// scrape reads the controller's metrics, with a token that may.
func (f *fixture) scrape(address string) string {
	meta := metav1.ObjectMeta{Name: f.name + "-scraper"}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: allowedNamespace, Name: meta.Name}}
	f.create(account)
	f.create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: []string{"/metrics"}}}})
	f.create(&rbacv1.ClusterRoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: account.Namespace, Name: account.Name}},
	})
	var token authenticationv1.TokenRequest
	require.NoError(f.t, f.Client.SubResource("token").Create(f.ctx, account, &token))
	scraper, err := kubernetes.NewForConfig(&rest.Config{Host: "https://" + address, BearerToken: token.Status.Token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	require.NoError(f.t, err)
	var text []byte
	f.eventually("the metrics can be read", func() bool {
		text, err = scraper.RESTClient().Get().AbsPath("/metrics").DoRaw(f.ctx)
		return err == nil
	})
	return string(text)
}

func TestNotificationsTellOfEachRolloutOnceAcrossLeaders(t *testing.T) {
	f := newPrivateFixture(t)
	f.addProgram(buildNotifier)
	const token = "token-in-the-url"
	chat, hanging := f.newReceiver(false), f.newReceiver(true)
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: allowedNamespace, Name: f.name + "-notify"},
		StringData: map[string]string{"chat": chat.URL + "/" + token + "\r\n", "hanging": hanging.URL + "/" + token},
	}
	f.create(secret)
	f.passwords = append(f.passwords, token)
	ports, err := apiserver.FreePorts(1)
	require.NoError(t, err)
	f.upgrade(func(values *chart.Values) {
		values.Notifications.SecretRef = &v1alpha1.SecretReference{Namespace: secret.Namespace, Name: secret.Name}
		values.Metrics.Enabled = true
		values.Controller.ExtraArgs = append(values.Controller.ExtraArgs, "--metrics-bind-address=127.0.0.1:"+ports[0])
	})
	nodes := f.addNodes(2)
	good := f.push("2.0 @here")
	release := f.holdShutdowns()
	p := f.createPool(func(spec *v1alpha1.BootcNodePoolSpec) { spec.Rollout.OnFailure = v1alpha1.RollBack })
	changeLeader := func(messages int) {
		f.eventually("the messages have come", func() bool { return len(chat.got()) >= messages })
		f.Controller().Kill()
	}
	changeLeader(1)
	release()
	p.awaitDeployed(good)
	changeLeader(2)

	bad := f.pushImage(osimage.Spec{Version: "3.0", Defect: osimage.FallsBack})
	p.refresh()
	p.awaitHealth(v1alpha1.ReasonRolledBack)
	changeLeader(4)
	p.awaitRefresh()

	stdout, stderr, _ := f.plugin("doctor", "--notify")
	assert.Contains(t, strings.Join(strings.Fields(stdout), " "), "receiver hanging has not taken the test: it did not answer within 15s")
	assert.NotContains(t, stdout, "receiver chat")
	scraped := f.scrape("127.0.0.1:" + ports[0])
	assert.Contains(t, scraped, `bootlace_notifications_failing{receiver="hanging"} 1`)
	assert.Contains(t, scraped, `bootlace_notifications_failing{receiver="chat"} 0`)
	assert.NotContains(t, stdout+stderr+scraped, token)

	pool := "Pool " + p.name + ": "
	status, history := ". Next: kubectl bootlace status "+p.name, ". Next: kubectl bootlace history "+p.name
	short := func(image osimage.Pushed) string { return image.Digest[:len("sha256:")+12] }
	assert.Equal(t, []string{
		"started: " + pool + "The rollout of " + short(good) + " has started" + status,
		"completed: " + pool + "The rollout of 2.0 ＠here (" + short(good) + ") is complete" + history,
		"started: " + pool + "The rollout of " + short(bad) + " has started" + status,
		"rolledBack: " + pool + "3.0 (" + short(bad) + ") was rejected and rolled back. " + nodes[0].Name + ": came back on another image: it runs 2.0 ＠here (" + short(good) + ")" + history,
		"test: This is a test of Bootlace's notifications.",
	}, chat.got())
}

func TestHistoryTellsOfAnIncidentWithoutEvents(t *testing.T) {
	f := newFixture(t)
	nodes := f.addNodes(2)
	good := f.push("2.0")
	p := f.createPool()
	p.awaitDeployed(good)
	p.awaitDeployed(func() osimage.Pushed { image := f.push("3.0"); p.refresh(); return image }())

	steps := [][]string{
		{"pause", p.name, "--reason", "disk errors"},
		{"hold", nodes[0].Name, nodes[1].Name, "--for", "1h", "--reason", "looking at them"},
		{"reject", p.name, "sha256:" + strings.Repeat("e", 64), "--reason", "same driver"},
		{"unhold", "--pool", p.name, "--reason", "they are fine"},
		{"rollback", p.name, "--reason", "bad driver"},
		{"resume", p.name},
	}
	for _, step := range steps {
		entries := len(p.status().Actions)
		f.mustRunPlugin(step...)
		p.awaitStatus("the record has it", func(status v1alpha1.BootcNodePoolStatus) bool {
			return len(status.Actions) > entries && len(status.Actions[0].Nodes) != 1
		})
	}
	p.awaitDeployed(good)
	f.mustRunPlugin("reboot", nodes[0].Name, "--reason", "firmware")
	f.mustRunPlugin("wait", p.name, "--timeout=1m")
	for _, event := range f.events() {
		f.remove(&event)
	}

	var user authenticationv1.SelfSubjectReview
	require.NoError(t, f.Client.Create(f.ctx, &user))
	by, both := user.Status.UserInfo.Username, nodes[0].Name+", "+nodes[1].Name
	story := func(subject string) string {
		return strings.Join(strings.Fields(f.mustRunPlugin("history", subject)), " ")
	}
	assert.Regexp(t, "Completed A rollback 3.0 .* Rejected bad driver .*"+strings.Join([]string{
		by + " resumed the pool", by + " pinned the pool to 2.0", by + ` rejected 3.0 \S+: bad driver`, by + " lifted the hold on " + both + ": they are fine",
		by + " rejected sha256:eeeeeeeeeeee: same driver", by + " held " + both + ": looking at them", by + " paused the pool: disk errors",
	}, ".*"), story(p.name))
	const when, out = `\d{4}-\d\d-\d\d \d\d:\d\d \w+ `, ` Out of service: \d+s`
	assert.Regexp(t, "^"+when+`rebooted on 2.0 \S+ Why: a request by `+by+": firmware"+out+" "+when+`3.0 \S+ to 2.0 \S+ Why: a rollback`+out+" "+
		when+`2.0 \S+ to 3.0 \S+ Why: an update`+out+" "+when+oldVersion+` \S+ to 2.0 \S+ Why: an update`+out+"$", story(nodes[0].Name))
}

func TestSteeringManyAtOnce(t *testing.T) {
	f := newPrivateFixture(t)
	n := f.addNode()
	f.requireFailure(1, []string{"reboot", n.Name}, "is in no pool")
	p := f.createPool(withoutImage)
	p.awaitState(v1alpha1.ReasonNoImage)
	f.requireFailure(2, []string{"hold", n.Name, "--pool", p.name}, "in one way")
	f.requireFailure(2, []string{"hold", "-l", " "}, "in one way")
	f.requireFailure(2, []string{"hold", n.Name, "--for=-1h"}, "more than 0")
	f.requireFailure(1, []string{"hold", n.Name, "no-such-node"}, "no-such-node")
	assert.NotContains(t, n.object().Annotations, v1alpha1.HoldAnnotation)

	f.mustRunPlugin("pause", "--all", "--reason", "false")
	f.mustRunPlugin("reboot", "-l", corev1.LabelHostname+"="+n.Name)
	p.awaitState(v1alpha1.ReasonPaused, "to be rebooted")
	f.mustRunPlugin("reboot", "--pool", p.name, "--cancel")
	f.mustRunPlugin("resume", "--all")
	f.mustRunPlugin("wait", p.name, "--timeout=1m")
	assert.Zero(t, n.reboots())

	f.mustRunPlugin("reboot", "--pool", p.name)
	f.mustRunPlugin("wait", p.name, "--timeout=1m")
	assert.Equal(t, 1, n.reboots())
	p.delete()
	p.awaitGone()
	assert.Empty(t, n.object().Annotations)
}

func TestFinallyUndoesPreDrainAfterAnUndoneDrain(t *testing.T) {
	h := newHookedFixture(t)
	h.addNode()
	h.push("2.0")
	p := h.createPool(h.hook(preDrain), h.hook(finally))
	job, n := h.awaitJob(preDrain)
	h.fail(job)
	job, same := h.awaitJob(finally)
	assert.Equal(t, n, same)
	p.delete()
	p.awaitState(v1alpha1.ReasonDeleting)
	h.pass(job)
	p.awaitGone()
}
