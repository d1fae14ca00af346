package lab

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
)

// Get returns the page at a URL, or an error unless the status is 200.
func Get(ctx context.Context, url string) (string, error) {
	return Send(ctx, http.DefaultClient, http.MethodGet, url)
}

// Get returns the page at a path of the server that the credentials are for.
func (c Credentials) Get(ctx context.Context, path string) (string, error) {
	client, err := rest.HTTPClientFor(c.Config())
	if err != nil {
		return "", err
	}
	return Send(ctx, client, http.MethodGet, "https://"+c.Addr+path)
}

// Send is Get with any client and method.
func Send(ctx context.Context, client *http.Client, method, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answered %s", url, resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}
