package service

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestConnectionsBeyondTheLimitAreAnsweredAndClosed(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	limitConnections(server.Config, 2)
	server.Start()
	defer server.Close()
	var callers []*http.Client
	kept := func() bool {
		callers = append(callers, &http.Client{Transport: &http.Transport{}})
		t.Cleanup(callers[len(callers)-1].CloseIdleConnections)
		answer, err := callers[len(callers)-1].Get(server.URL)
		return err == nil && answer.Body.Close() == nil && !answer.Close
	}
	require.Equal(t, []bool{true, true, false, false}, []bool{kept(), kept(), kept(), kept()})
	callers[0].CloseIdleConnections()
	require.Eventually(t, kept, time.Minute, 10*time.Millisecond)
}
