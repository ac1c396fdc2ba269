package deliver

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/textproto"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"bootlace/controller/internal/notify/wire"
)

const token = "0123456789abcdefSECRET00"

var message = wire.Message{Pool: "workers", Event: "halted", Title: "Bootlace: pool workers: halted", Text: "The rollout is halted"}

// answering stands for every service. It is given the requests in memory, so none leaves the process.
type answering struct {
	status int
	bodies []string
}

func (a *answering) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		body, _ := io.ReadAll(request.Body)
		a.bodies = append(a.bodies, string(body))
	}
	answer := httptest.NewRecorder()
	answer.WriteHeader(a.status)
	if request.URL.Host == "hooks.slack.com" {
		_, _ = answer.WriteString("ok")
	} else {
		_, _ = answer.WriteString(`{"room_id": "!a:b", "joined_rooms": ["!a:b"], "error": "` + token + `"}`)
	}
	return answer.Result(), nil
}

func TestEachServiceGetsTheTextAndNoCauseQuotesItsURL(t *testing.T) {
	const guid = "11111111-4444-4444-8444-cccccccccccc"
	for _, address := range []string{
		"https://user:" + token + "@hook.example/" + token,
		"ntfy://ntfy.example/" + token,
		"discord://" + token + "@123456789",
		"slack://hook:T00000000-B00000000-" + token + "@webhook",
		"matrix://:" + token + "@matrix.example/?rooms=!a:b",
		"teams://" + guid + "@" + guid + "/0123456789abcdef0123456789abcdef/" + guid + "/V2" + token + "?host=org.webhook.office.com",
	} {
		service := &answering{status: http.StatusOK}
		assert.Empty(t, Send(t.Context(), wire.Request{URL: address, Message: message}, service), address)
		assert.Contains(t, strings.Join(service.bodies, ""), message.Text, address)

		cause := Send(t.Context(), wire.Request{URL: address, Message: message}, &answering{status: http.StatusForbidden})
		assert.Equal(t, "it answers 403 Forbidden", cause, address)
	}
	assert.Equal(t, "its URL does not have the form that its service needs", Send(t.Context(), wire.Request{URL: "slack://" + token}, &answering{}))
}

func TestMail(t *testing.T) {
	listener, err := (&net.ListenConfig{}).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	mail := make(chan []byte, 1)
	go func() {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		server := textproto.NewConn(connection)
		defer server.Close()
		for answer := "220 ready"; server.PrintfLine("%s", answer) == nil; {
			switch line, _ := server.ReadLine(); line {
			case "DATA":
				_ = server.PrintfLine("354 go on")
				data, _ := server.ReadDotBytes()
				mail <- data
				answer = "250 taken"
			case "QUIT", "":
				_ = server.PrintfLine("221 bye")
				return
			default:
				answer = "250 yes"
			}
		}
	}()
	address := "smtp://" + listener.Addr().String() + "/?from=bootlace@a.example&to=ops@a.example"
	require.Empty(t, Send(t.Context(), wire.Request{URL: address, Message: message}, &answering{}))
	got := string(<-mail)
	assert.Contains(t, got, "Subject: "+message.Title)
	assert.Contains(t, got, message.Text)
}
