#include "controller/features/network/traffic.h"

#include "controller/backend/backend.h"
#include "controller/base/database.h"
#include "lib/dns/name.h"

#define REPORT_MAX (256 * KIB)
#define KEPT_OF_EACH_OUTCOME "1000"

/* The filter reads hostile bytes, and what it says goes to the owner's terminal. */
static void add_count(struct slice line, cJSON *counts)
{
    struct slice outcome, host, port, count;
    int64_t numbers[3];

    if (!slice_split(&line, ' ', &outcome) || !slice_split(&line, ' ', &host) ||
        !slice_split(&line, ' ', &port) || !slice_split(&line, ' ', &count) ||
        !(slice_is(outcome, "reached") || slice_is(outcome, "refused") ||
          slice_is(outcome, "failed")) ||
        host.len >= DNS_NAME_SIZE || slice_span(host, LOWER_CASE_AND_DIGITS "._-:()") != host.len ||
        slice_to_int(port, 0, UINT16_MAX, &numbers[0]) < 0 ||
        slice_to_int(count, 1, UINT32_MAX, &numbers[1]) < 0 ||
        slice_to_int(line, 0, INT64_MAX, &numbers[2]) < 0)
        return;
    JSON_SET(json_append_object(counts), {"outcome", json_text(outcome)}, {"host", json_text(host)},
             {"port", json_int(numbers[0])}, {"count", json_int(numbers[1])},
             {"lastMs", json_int(MIN(numbers[2], wall_ms()))});
}

cJSON *traffic_parse(struct slice report)
{
    cJSON *counts = cJSON_CreateArray();

    for (struct slice line; slice_split(&report, '\n', &line);)
        add_count(line, counts);
    return counts;
}

int traffic_take(const struct record *record, cJSON **counts, struct error *err)
{
    AUTO_BUF struct buf report = BUF_LIMITED(REPORT_MAX);

    int r = backend_named(record->backend)->take_network_log(record, &report, err);
    if (r < 0)
        return r;
    *counts = traffic_parse(buf_slice(&report));
    return 0;
}

int traffic_collect(const struct record *record, struct error *err)
{
    static const char sql[] =
        "INSERT INTO network_log"
        "  SELECT :id, json_extract(value, '$.outcome'), json_extract(value, '$.host'),"
        "    json_extract(value, '$.port'), json_extract(value, '$.count'),"
        "    json_extract(value, '$.lastMs') FROM json_each(:counts) WHERE true"
        "  ON CONFLICT (workspace_id, outcome, host, port)"
        "  DO UPDATE SET count = count + excluded.count, last_ms = excluded.last_ms;"
        "DELETE FROM network_log WHERE rowid IN (SELECT id FROM ("
        "  SELECT rowid AS id, row_number() OVER (PARTITION BY outcome ORDER BY last_ms DESC) AS n"
        "  FROM network_log WHERE workspace_id = :id) WHERE n > " KEPT_OF_EACH_OUTCOME ")";
    cJSON *counts;

    int r = traffic_take(record, &counts, err);
    if (r < 0)
        return r;
    AUTO_JSON cJSON *params = JSON_OF({"id", json_string(record->id)}, {"counts", counts});
    return counts->child ? database_query(sql, params, NULL, err) : 0;
}

int traffic_list(const struct record *record, cJSON **hosts, struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"id", json_string(record->id)});

    return database_query("SELECT host, nullif(port, 0) AS port, outcome, count,"
                          "    strftime('%Y-%m-%dT%H:%M:%SZ', last_ms / 1000, 'unixepoch') AS last"
                          "  FROM network_log WHERE workspace_id = :id ORDER BY last_ms DESC",
                          params, hosts, err);
}
