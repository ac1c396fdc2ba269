package labinit

import (
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// serveDNS lets pods find the registries by name: they do not see a node's /etc/hosts.
func serveDNS() error {
	socket, err := net.ListenPacket("udp4", Gateway+":53")
	if err != nil {
		return err
	}
	go func() {
		buffer := make([]byte, 4096)
		for {
			size, client, err := socket.ReadFrom(buffer)
			if err != nil {
				log.Printf("no longer serving DNS: %v", err)
				return
			}
			if reply, err := answer(buffer[:size]); err == nil {
				_, _ = socket.WriteTo(reply, client) // a client that gets no reply asks again
			}
		}
	}()
	return nil
}

// replaceHosts hides the machine's /etc/hosts, in the lab init's mount namespace alone.
func replaceHosts(plan Plan) error {
	file := plan.Dir.Memory("hosts")
	hosts := fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s\n", Gateway, strings.Join(plan.Names, " "))
	if err := os.WriteFile(file, hosts, 0o644); err != nil {
		return err
	}
	return mountAll(bind(file, "/etc/hosts"))
}

func answer(packet []byte) ([]byte, error) {
	var query dnsmessage.Message
	if err := query.Unpack(packet); err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: query.ID, Response: true, Authoritative: true, RecursionAvailable: true},
		Questions: query.Questions,
	}
	for _, question := range query.Questions {
		switch {
		case !strings.HasSuffix("."+strings.ToLower(question.Name.String()), "."+Domain+"."):
			reply.RCode = dnsmessage.RCodeNameError
		case question.Type == dnsmessage.TypeA:
			reply.Answers = append(reply.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
				Body:   &dnsmessage.AResource{A: netip.MustParseAddr(Gateway).As4()},
			})
		}
	}
	return reply.Pack()
}
