// Package deliver sends one message, in the notifier's process.
package deliver

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/textproto"
	"net/url"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/discord"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/slack"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/teams"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/email/smtp"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/push/ntfy"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"bootlace/controller/internal/notify/wire"
)

// Send returns why the message was not taken; empty if it was. The libraries' errors quote
// URLs and tokens, so none is passed on. It replaces http.DefaultTransport, which they use.
func Send(ctx context.Context, request wire.Request, transport http.RoundTripper) (cause string) {
	last := &witness{RoundTripper: transport}
	http.DefaultTransport = last
	address, err := url.Parse(request.URL)
	if err == nil {
		err = send(ctx, address, request.Message)
	}
	mail, refused := errors.AsType[*textproto.Error](err)
	switch failure := errors.Join(last.err, err); {
	case last.status >= http.StatusMultipleChoices:
		return fmt.Sprintf("it answers %d %s", last.status, http.StatusText(last.status))
	case err == nil:
		return ""
	case refused:
		return fmt.Sprintf("the mail server answers %d", mail.Code)
	case errors.As(failure, new(*tls.CertificateVerificationError)):
		return "its certificate is not trusted; the chart's trustedCA adds a CA"
	case errors.As(failure, new(*net.DNSError)):
		return "its name, or the proxy's, cannot be resolved"
	case last.err != nil, errors.As(failure, new(*net.OpError)):
		return "it, or the proxy, cannot be reached"
	case last.status != 0:
		return "it has refused the message"
	default:
		return "its URL does not have the form that its service needs"
	}
}

// witness notes how the last request went.
type witness struct {
	http.RoundTripper
	status int
	err    error
}

func (w *witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.RoundTripper.RoundTrip(request)
	if w.status, w.err = 0, err; err == nil {
		w.status = response.StatusCode
	}
	return response, err
}

func send(ctx context.Context, address *url.URL, message wire.Message) error {
	service, known := map[string]types.Service{
		"discord": &discord.Service{}, "matrix": &matrix.Service{}, "ntfy": &ntfy.Service{},
		"slack": &slack.Service{}, "smtp": &smtp.Service{}, "teams": &teams.Service{},
	}[address.Scheme]
	if !known {
		return post(ctx, address, message)
	}
	if err := service.Initialize(address, log.New(io.Discard, "", 0)); err != nil {
		return err
	}
	if push, is := service.(*ntfy.Service); is {
		push.SetHTTPClient(http.DefaultClient) // Its own would bypass the proxy.
	}
	params := types.Params{}
	if query := address.Query(); !query.Has("title") && !query.Has("subject") {
		params.SetTitle(message.Title)
	}
	return service.Send(message.Text, &params)
}

// post follows no redirect, which would turn the POST into a GET that seems to succeed.
func post(ctx context.Context, address *url.URL, message wire.Message) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address.String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	return response.Body.Close() // The witness has its status.
}
