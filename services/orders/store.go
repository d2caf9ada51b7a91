package orders

import (
	"context"
	"embed"
	"time"

	"github.com/goccy/go-json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/backstep/backstep/internal/api"
	"github.com/backstep/backstep/internal/setsql"
	"github.com/backstep/backstep/pkg/saga"
)

//go:embed migrations
var migrations embed.FS

// storedRequest is an order's request as the database keeps it.
type storedRequest struct {
	api.OrderRequest
	createdAt time.Time
	// body is the OrderRequest as JSON.
	body []byte
}

// stalled labels an order that shows review_required before it is confirmed, as
// during an outage of the provider. It still counts against admitting new ones.
const stalled = "stalled"

// passing are the labels of an order on its way to being confirmed.
var passing = []string{string(api.Pending), string(api.PaymentAuthorized), string(api.StockReserved)}

func label(state *saga.State[Order]) string {
	status := Status(state)
	if status == api.ReviewRequired && state.Phase != Compensating {
		return stalled
	}
	return string(status)
}

func labelsOf(status api.OrderStatus) []string {
	if status == api.ReviewRequired {
		return []string{string(status), stalled}
	}
	return []string{string(status)}
}

var insertRequests = setsql.New(`INSERT INTO requests SELECT * FROM ROWS new`, "timestamptz", "text", "text", "text", "text")

// storeRequests stores the request of each order that the transaction places.
func storeRequests(_ context.Context, _ *pgx.Conn, work []*saga.Work[Order]) (func(*pgx.Batch), error) {
	return func(batch *pgx.Batch) {
		var ids, customers, references, bodies []string
		var times []time.Time
		for _, step := range work {
			if place, ok := step.Input.(Place); ok && step.Applied {
				ids, times = append(ids, step.Subject), append(times, place.request.createdAt)
				customers, references = append(customers, place.request.CustomerID), append(references, place.request.Reference)
				bodies = append(bodies, string(place.request.body))
			}
		}
		insertRequests.Queue(batch, len(ids), times, ids, customers, references, bodies)
	}, nil
}

// loadRequests reads the requests of the leading ids, until they add up to pageBytes.
func loadRequests(ctx context.Context, db *pgxpool.Pool, ids []string) ([]storedRequest, error) {
	const pageBytes = 2 << 20
	rows, _ := db.Query(ctx, `
		SELECT created_at, body FROM (
			SELECT *, sum(octet_length(body)) OVER (ORDER BY position) AS bytes
			FROM unnest($1::text[]) WITH ORDINALITY wanted (id, position) LEFT JOIN requests USING (id)) found
		WHERE position = 1 OR bytes <= $2 ORDER BY position`, ids, pageBytes)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (request storedRequest, err error) {
		if err := row.Scan(&request.createdAt, &request.body); err != nil {
			return request, err
		}
		err = json.Unmarshal(request.body, &request.OrderRequest)
		return request, err
	})
}

// findRequests returns ids below before, newest first. An empty argument fits all.
func findRequests(ctx context.Context, db *pgxpool.Pool, customerID, reference, before string, limit int) ([]string, error) {
	rows, _ := db.Query(ctx, `SELECT id FROM requests
		WHERE ($1 = '' OR customer_id = $1) AND ($2 = '' OR reference = $2 AND reference <> '') AND ($3 = '' OR id < $3)
		ORDER BY id DESC LIMIT $4`, customerID, reference, before, limit)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
