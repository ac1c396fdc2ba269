package notify

import (
	"fmt"
	"strings"

	"bootlace/controller/internal/notify/wire"
	"bootlace/controller/plan/status"
)

// inert replaces each character by which some chat mentions, links or formats with one that
// looks like it. No escape works in all of them.
var inert = strings.NewReplacer(
	"@", "＠", "<", "‹", ">", "›", "&", "＆", "*", "∗", "_", "ˍ", "~", "∼", "`", "ˋ", "|", "∣", "[", "⟦", "]", "⟧", "\\", "∖", "#", "＃", "://", ":∕∕",
)

func messageOf(news status.News) wire.Message {
	text := fmt.Sprintf("Pool %s: %s. Next: %s", news.Pool, inert.Replace(news.Text), news.Command)
	return wire.Message{Pool: news.Pool, Event: string(news.Occasion), Title: fmt.Sprintf("Bootlace: pool %s: %s", news.Pool, news.Occasion), Text: text}
}

var testMessage = wire.Message{Event: "test", Title: "Bootlace: test", Text: "This is a test of Bootlace's notifications."}
