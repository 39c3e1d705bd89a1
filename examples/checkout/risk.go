package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/weirstream/weir/processor"
)

// riskService is the URL of a service that answers a card with 200 or 422.
type riskService string

// The default client keeps two idle connections, and would dial for most calls.
var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

func (url riskService) check(c processor.Call, _ string, o Order) (Order, error) {
	req, err := http.NewRequestWithContext(c, http.MethodPost, string(url), strings.NewReader(o.Card))
	if err != nil {
		return o, err
	}
	req.Header.Set("Idempotency-Key", c.IdempotencyKey)
	res, err := client.Do(req)
	if err != nil {
		return o, err
	}
	defer res.Body.Close()
	switch res.StatusCode {
	case http.StatusOK:
		return o, nil
	case http.StatusUnprocessableEntity:
		return o, processor.Permanent(errors.New("card refused"))
	}
	return o, fmt.Errorf("the risk service answered %s", res.Status)
}
