# Writes the .rds files in this folder: invented fixes, laid out as move2, sf and bit64 do.
point <- function(...) structure(c(...), class = c("XY", "POINT", "sfg"))
wkt <- paste0(
  'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],',
  'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]'
)
points <- function(...) structure(
  list(...), class = c("sfc_POINT", "sfc"),
  crs = structure(list(input = "EPSG:4326", wkt = wkt), class = "crs")
)
# 2^53 + 1, which no float holds; NA; then 1 to 5.
bytes <- c(1, 0, 0, 0, 0, 0, 32, 0, rep(0, 7), 128, rbind(1:5, matrix(0, 7, 5)))
table <- function(columns, class, ...) structure(
  columns, row.names = c(NA, -length(columns[[1]])), class = c(class, "data.frame"), ...
)
tracks <- table(
  list(
    event_id = structure(readBin(as.raw(bytes), "double", 7, endian = "little"), class = "integer64"),
    timestamp = rep("when it was downloaded", 7),
    fixed_at = as.POSIXct("2024-05-01 08:00:00.25", tz = "Africa/Windhoek") + 3600 * c(0:5, NA),
    collar = factor(c("007", "007", "007", "b", "b", "b", "b"), levels = c("b", "007")),
    note = c("caf\u00e9", NA, "", "NA", iconv("caf\u00e9", "UTF-8", "latin1"), "x", "x"),
    count = 1:7,
    height = structure(c(1.5, NA, 3, 4, 5, 6, 7), class = "units"),
    checked = c(TRUE, NA, FALSE, TRUE, TRUE, TRUE, TRUE),
    geometry = points(
      point(16, -19), point(16.001, -19), point(16.002, -19), point(NA_real_, NA_real_),
      point(x = 16, y = -19.001), point(17, -19), point(16, -19)
    )
  ),
  c("move2", "sf"), sf_column = "geometry", time_column = "fixed_at", track_id_column = "collar",
  track_data = table(
    list(
      collar = c("b", "007"), individual_local_identifier = c("sim", "sim"),
      sensors = list(c("gps", "acc"), NULL), hatched = as.Date(c("2020-02-29", NA)),
      nest = structure(
        points(point(15, -18), structure(list(), class = c("XY", "GEOMETRYCOLLECTION", "sfg"))),
        class = c("sfc_GEOMETRY", "sfc")
      )
    ),
    "tbl"
  )
)
saveRDS(tracks, "move2.rds")
saveRDS(tracks, "move2_xz_version2.rds", compress = "xz", version = 2)
saveRDS(tracks, "move2_ascii.rds", ascii = TRUE)
saveRDS(list(1, 2), "list.rds")
tracks$nested <- matrix(0, 7, 2)
saveRDS(tracks, "matrix_column.rds")
