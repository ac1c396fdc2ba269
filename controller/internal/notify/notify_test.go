package notify

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"bootlace/controller/api/proxy"
	"bootlace/controller/api/v1alpha1"
	"bootlace/controller/internal/notify/wire"
	"bootlace/controller/plan/status"
)

func TestASecretAsPeopleSaveIt(t *testing.T) {
	const clean = "# On call\nntfy://a.example/topic\n\nhttps://b.example/hook?token=secret\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, text := range []string{
		clean, "\ufeff" + clean, utf16, strings.TrimSpace(clean), clean + clean,
		strings.ReplaceAll(clean, "\n", " \r\n\t"), strings.ReplaceAll(clean, "\n", "\r"),
	} {
		receivers, err := ParseReceivers(map[string][]byte{"urls": []byte(text)})
		require.NoError(t, err)
		assert.Equal(t, []Receiver{{"urls#1", "ntfy://a.example/topic"}, {"urls#2", "https://b.example/hook?token=secret"}}, receivers, "%q", text)
	}
	for text, want := range map[string]string{
		"":                                   "it has no URL",
		`"https://b.example/secret"`:         "key urls: line 1 must be one URL",
		"\nhttps://a.example https://secret": "key urls: line 2 must be one URL",
		"gopher://secret":                    "begins with one of https://",
		"http://1\nhttp://2\nhttp://3\nhttp://4\nhttp://5\nhttp://6\nhttp://7\nhttp://8\nhttp://secret": "more than 8",
	} {
		_, err := ParseReceivers(map[string][]byte{"urls": []byte(text)})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestTextFromElsewhereCannotMentionOrFormat(t *testing.T) {
	text := messageOf(status.News{Pool: "a", Text: "@everyone <!channel> <at>x</at> *b* _i_ ~s~ `c` ||s|| [l](https://x) &lt; #general", Command: "kubectl bootlace status a"}).Text
	assert.False(t, strings.ContainsAny(text, "@<>*_~`|[]&#"), text)
	assert.NotContains(t, text, "://")
	assert.True(t, strings.HasSuffix(text, ". Next: kubectl bootlace status a"))
}

func TestAMessageIsRetriedAndALaterSecretTakesOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []string
		var failing atomic.Pointer[map[string]bool]
		attempts, secrets := 0, make(chan string)
		n := New(Config{
			Events: []v1alpha1.Occasion{v1alpha1.OnStall}, Route: func() (Route, error) { return Route{}, nil },
			Failing: func(now map[string]bool) { failing.Store(&now) }, Dropped: func() { t.Error("a message was dropped") },
			Send: func(_ context.Context, request wire.Request, _ proxy.Settings) error {
				if attempts++; attempts < 3 {
					return errors.New("it answers 503")
				}
				sent = append(sent, request.URL+" "+request.Message.Pool)
				return nil
			},
			Follow: func(_ context.Context, report func(*corev1.Secret, error)) {
				for url := range secrets {
					report(&corev1.Secret{Data: map[string][]byte{"chat": []byte(url)}}, nil)
				}
			},
		})
		defer close(secrets)
		go func() { assert.NoError(t, n.Start(t.Context())) }()
		stall := func(name string) {
			pool := &v1alpha1.BootcNodePool{ObjectMeta: metav1.ObjectMeta{Name: name}}
			pool.Status.History = []v1alpha1.Rollout{{Outcome: v1alpha1.OutcomeInProgress}}
			pool.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionStalled, Status: metav1.ConditionTrue}}
			n.StatusChanged(&v1alpha1.BootcNodePool{}, pool)
			synctest.Wait()
		}

		stall("early")
		secrets <- "https://one"
		synctest.Wait()
		assert.True(t, (*failing.Load())["chat"])
		time.Sleep(time.Minute)
		secrets <- "no URL"
		stall("early")
		stall("kept")
		assert.Equal(t, map[string]bool{"chat": false, secretName: true}, *failing.Load())
		secrets <- "https://two"
		synctest.Wait()
		stall("late")
		assert.Equal(t, []string{"https://one early", "https://one kept", "https://two late"}, sent)
	})
}
