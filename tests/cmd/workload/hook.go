package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// hook is what the program does as a hook's Job.
type hook struct {
	url, failIf string
	wait        time.Duration
}

func (h hook) run(ctx context.Context) error {
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "BOOTLACE_") {
			fmt.Println(variable)
		}
	}
	if h.url != "" {
		if err := fetch(ctx, h.url); err != nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(h.wait):
	}
	if slices.Contains(os.Environ(), h.failIf) {
		return fmt.Errorf("failing, since %s", h.failIf)
	}
	return nil
}

// fetch uses Go's default client, which has only the environment to tell it of a proxy or a CA.
func fetch(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	fmt.Println("fetched", url)
	return nil
}
