// Package wire is what the controller gives the notifier program, which links none of the rest.
package wire

// Request asks for one attempt.
type Request struct {
	URL      string
	Message  Message
	CABundle []byte
}

// Message is what a receiver gets. Its tags are the format of a plain webhook's body.
type Message struct {
	Pool  string `json:"pool,omitempty"`
	Event string `json:"event"`
	Title string `json:"title"`
	Text  string `json:"text"`
}
